// litmus: launch unrolled_reduce<<<2, 256>>>(int[4096], int[2], 4096)
// The classic reduction: a strided sum, a tree, and a last warp on volatile shared memory.
__global__ void unrolled_reduce(const int *input, int *output, unsigned n) {
  __shared__ int sums[256];
  unsigned t = threadIdx.x;
  int sum = 0;
  for (unsigned i = blockIdx.x * 512 + t; i < n; i += 512 * gridDim.x) sum += input[i] + input[i + 256];
  sums[t] = sum;
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half > 32; half /= 2) {
    if (t < half) sums[t] = sum += sums[t + half];
    __syncthreads();
  }
  if (t < 32) {
    volatile int *cells = sums;
    for (int half = 32; half > 0; half /= 2) {
      sum += cells[t + half];
      __syncwarp();
      cells[t] = sum;
      __syncwarp();
    }
  }
  if (t == 0) output[blockIdx.x] = sum;
}
