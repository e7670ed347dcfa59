// litmus: launch log_commit<<<4, 64>>>()
// Blocks reserve ranges of a log, fill them at once, and then commit them in the order of reservation.
__device__ int reserved, entries[1024];
__device__ volatile int committed;

__global__ void log_commit() {
  __shared__ int start;
  for (int round = 0; round < 2; round++) {
    int length = 24 + 8 * blockIdx.x + round;
    if (threadIdx.x == 0) start = atomicAdd(&reserved, length);
    __syncthreads();
    int own = start;
    if (threadIdx.x < length) entries[own + threadIdx.x] = round;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
      for (int polls = 0; committed != own && polls < 100000; polls++) __nanosleep(20);
      committed = own + length;
    }
  }
}
