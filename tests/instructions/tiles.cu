// litmus: launch tiles<<<1, 64>>>(5)
// Quarters of a warp vote after a branch, for which ptxas has each go on by itself.
__device__ unsigned long long digests[64];

__global__ void tiles(int first) {
  int t = threadIdx.x, value = t * t + first;
  unsigned quarter = 0xffu << (t & 24);
  for (int step = 0; step < 10; step++) {
    value += __shfl_sync(quarter, value, step, 8);
    if (t % 8 != step) value /= first + step - 4;
    if (__all_sync(quarter, value % 7)) break;
  }
  digests[t] = value;
}
