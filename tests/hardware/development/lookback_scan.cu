// litmus: launch lookback_scan<<<12, 64>>>()
// A scan in one pass: each block publishes its sum, and a warp looks back over the earlier ones.
__device__ int data[768];
__device__ volatile unsigned status[32];

__global__ void lookback_scan() {
  __shared__ int sums[2], prefix;
  int t = threadIdx.x, b = blockIdx.x, sum = data[b * 64 + t] + 1;
  for (int step = 1; step < 32; step *= 2) {
    int lower = __shfl_up_sync(~0u, sum, step);
    if (t % 32 >= step) sum += lower;
  }
  if (t % 32 == 31) sums[t / 32] = sum;
  __syncthreads();
  if (t < 32) {
    if (t == 0) status[b] = (sums[0] + sums[1]) << 1 | 1;
    unsigned seen = 1;
    for (int polls = 0; polls < 100000; polls++) {
      if (t < b) seen = status[t];
      if (__all_sync(~0u, seen & 1)) break;
    }
    int before = __reduce_add_sync(~0u, seen >> 1);
    if (t == 0) prefix = before;
  }
  __syncthreads();
  data[b * 64 + t] = prefix + sum + (t >= 32 ? sums[0] : 0);
}
