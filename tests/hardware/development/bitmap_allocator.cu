// litmus: launch bitmap_allocator<<<2, 64>>>()
// Threads claim slots of a shared bitmap by atomicOr, use them, and give them back.
__device__ int output[128];

__global__ void bitmap_allocator() {
  __shared__ unsigned used[16];
  int t = threadIdx.x, sum = 0;
  if (t < 16) used[t] = 0;
  __syncthreads();
  for (int round = 0; round < 3; round++) {
    unsigned word = (t + round) % 16, seen = 0, bit = 0;
    for (int tries = 0; tries < 100000; tries++) {
      bit = 1u << (__ffs(~seen) - 1);
      seen = atomicOr(&used[word], bit);
      if (!(seen & bit)) break;
    }
    sum += bit;
    __syncthreads();
    atomicAnd(&used[word], ~bit);
    __syncthreads();
  }
  output[blockIdx.x * 64 + t] = sum;
}
