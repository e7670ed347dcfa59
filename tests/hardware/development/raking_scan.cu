// litmus: launch raking_scan<<<1, 256>>>()
// A raking scan: one warp sums runs of eight in padded shared memory, scans the sums, and rakes back.
__device__ int data[256];

__global__ void raking_scan() {
  __shared__ int grid[32][9];
  int t = threadIdx.x;
  grid[t / 8][t % 8] = data[t] + 1;
  __syncthreads();
  if (t < 32) {
    int run[8], sum = 0;
    for (int k = 0; k < 8; k++) sum += run[k] = grid[t][k];
    int before = sum;
    for (int step = 1; step < 32; step *= 2) {
      int lower = __shfl_up_sync(~0u, before, step);
      if (t >= step) before += lower;
    }
    before -= sum;
    for (int k = 0; k < 8; k++) grid[t][k] = before, before += run[k];
  }
  __syncthreads();
  data[t] = grid[t / 8][t % 8];
}
