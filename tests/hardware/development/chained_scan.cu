// litmus: launch chained_scan<<<6, 32>>>()
// Each block waits for the running total of the block before it, adds its own, and passes it on.
__device__ int input[192];
__device__ int output[192];
__device__ int totals[6 * 32];
__device__ volatile int ready[6 * 32];

__global__ void chained_scan() {
  int b = blockIdx.x, t = threadIdx.x;
  int sum = input[b * 32 + t] + 1;
  for (int step = 1; step < 32; step *= 2) {
    int lower = __shfl_up_sync(~0u, sum, step);
    if (t >= step) sum += lower;
  }
  int before = 0;
  if (t == 31) {
    if (b > 0) {
      int polls = 0;
      while (ready[(b - 1) * 32] == 0 && polls < 100000) polls++;
      __threadfence();
      before = totals[(b - 1) * 32];
    }
    totals[b * 32] = before + sum;
    __threadfence();
    ready[b * 32] = 1;
  }
  output[b * 32 + t] = sum + __shfl_sync(~0u, before, 31);
}
