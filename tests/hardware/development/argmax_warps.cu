// litmus: launch argmax_warps<<<4, 256>>>()
// The greatest value and its index, by shuffles, shared memory and a 64-bit atomic.
__device__ unsigned input[2048];
__device__ unsigned long long best;

__global__ void argmax_warps() {
  __shared__ unsigned long long partial[8];
  int t = threadIdx.x;
  unsigned long long own = 0;
  for (int i = 0; i < 2; i++) {
    unsigned at = (blockIdx.x * 2 + i) * 256 + t;
    own = max(own, (unsigned long long)(input[at] + at * 40503u % 997) << 32 | at);
  }
  for (int step = 16; step > 0; step /= 2) own = max(own, __shfl_down_sync(~0u, own, step));
  if (t % 32 == 0) partial[t / 32] = own;
  __syncthreads();
  if (t == 0) {
    for (int w = 1; w < 8; w++) own = max(own, partial[w]);
    atomicMax(&best, own);
  }
}
