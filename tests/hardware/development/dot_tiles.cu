// litmus: launch dot_tiles<<<2, 256>>>(int[2048], int[2048], int[1])
// A dot product from vector loads, with a tree down to one warp and shuffles after that.
__global__ void dot_tiles(const int *left, const int *right, int *result) {
  __shared__ int sums[256];
  int t = threadIdx.x, id = blockIdx.x * 256 + t;
  int4 a = ((const int4 *)left)[id], b = ((const int4 *)right)[id];
  int sum = sums[t] = a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
  __syncthreads();
  for (int half = 128; half >= 32; half /= 2) {
    if (t < half) sums[t] = sum += sums[t + half];
    __syncthreads();
  }
  if (t >= 32) return;
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (t == 0) atomicAdd(result, sum);
}
