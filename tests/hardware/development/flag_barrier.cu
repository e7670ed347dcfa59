// litmus: launch flag_barrier<<<16, 32>>>()
// A grid barrier without atomics: block 0 watches a flag of each block and then releases them all.
__device__ volatile int arrived[16], released[16];
__device__ int cells[512];

__global__ void flag_barrier() {
  int t = threadIdx.x, b = blockIdx.x;
  for (int round = 1; round <= 3; round++) {
    cells[b * 32 + t] += round;
    __threadfence();
    __syncthreads();
    if (t == 0) arrived[b] = round;
    if (b == 0) {
      if (t < 16)
        for (int polls = 0; arrived[t] != round && polls < 100000; polls++) {}
      __syncthreads();
      if (t < 16) released[t] = round;
    }
    if (t == 0)
      for (int polls = 0; released[b] != round && polls < 100000; polls++) {}
    __syncthreads();
  }
}
