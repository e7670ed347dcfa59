// litmus: launch spike_exchange<<<24, 96>>>(unsigned[360], int[24], float[2304])
// Groups of neurons publish each step's spike masks behind a fence and a flag, and read three other groups'.
__global__ void spike_exchange(unsigned *spikes, volatile int *steps, float *potentials) {
  __shared__ unsigned heard[9];
  int t = threadIdx.x, group = blockIdx.x, neuron = group * 96 + t;
  float v = potentials[neuron] + (neuron * 2654435761u >> 24) / 200.f;
  for (int step = 0; step < 5; step++) {
    bool fires = v > 1;
    unsigned mask = __ballot_sync(~0u, fires);
    if (t % 32 == 0) {
      spikes[(step * 24 + group) * 3 + t / 32] = mask;
      __threadfence();
    }
    __syncthreads();
    if (t == 0) steps[group] = step + 1;
    if (t < 9) {
      int source = (group + 1 + t / 3 * 7) % 24;
      for (int polls = 0; steps[source] <= step && polls < 100000; polls++) {}
      __threadfence();
      heard[t] = spikes[(step * 24 + source) * 3 + t % 3];
    }
    __syncthreads();
    int inputs = 0;
    for (int k = 0; k < 9; k++) inputs += __popc(heard[k] & (neuron * 9 + k) * 2246822519u);
    v = (fires ? 0 : 0.9f * v) + 0.01f * inputs + 0.1f;
  }
  potentials[neuron] = v;
}
