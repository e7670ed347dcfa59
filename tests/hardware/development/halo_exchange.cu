// litmus: launch halo_exchange<<<4, 64>>>()
// Blocks relax strips of a field, and wait only for their neighbours' flags between steps.
__device__ float field[2][258];
__device__ volatile int steps[6 * 32];

__global__ void halo_exchange() {
  int t = threadIdx.x, b = blockIdx.x, at = 1 + b * 64 + t;
  for (int step = 0; step < 4; step++) {
    const volatile float *old = field[step % 2];
    field[1 - step % 2][at] = (old[at - 1] + old[at + 1]) / 2 + 1;
    __threadfence();
    __syncthreads();
    if (t == 0) steps[b * 32] = step + 1;
    int other = t == 0 ? b - 1 : b + 1;
    if (t < 2 && other >= 0 && other < 4)
      for (int polls = 0; steps[other * 32] <= step && polls < 100000; polls++) {}
    __syncthreads();
  }
}
