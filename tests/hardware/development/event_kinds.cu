// litmus: launch event_kinds<<<1, 128>>>()
// Lanes handle four kinds of event, each in its own way, with a barrier after each batch.
__device__ int events[512];
__device__ int output[128];

__global__ void event_kinds() {
  __shared__ int state[128], errors, peak;
  int t = threadIdx.x, own = t;
  state[t] = errors = peak = 0;
  __syncthreads();
  for (int batch = 0; batch < 4; batch++) {
    int event = events[batch * 128 + t] + t * 5 / 3 + batch;
    switch (event & 3) {
    case 0: state[t] += event / (batch + t + 1); break;
    case 1: own += atomicAdd(&errors, 1); break;
    case 2: atomicMax(&peak, event); break;
    default:
      for (int i = 0; i < event % 5; i++) own = own * 3 + state[t];
    }
    __syncthreads();
  }
  output[t] = own + state[t] + peak;
}
