// litmus: launch shuffle_sum<<<1, 256>>>()
// A reduction by shuffles within each warp, then across warps through shared memory.
__device__ int input[256];
__device__ int result;

__global__ void shuffle_sum() {
  __shared__ int sums[8];
  int t = threadIdx.x;
  int value = input[t] + 1;
  for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(~0u, value, step);
  if (t % 32 == 0) sums[t / 32] = value;
  __syncthreads();
  if (t < 32) {
    value = t < 8 ? sums[t] : 0;
    for (int step = 4; step > 0; step /= 2) value += __shfl_down_sync(~0u, value, step);
    if (t == 0) result = value;
  }
}
