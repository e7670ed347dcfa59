// litmus: launch collatz_max<<<1, 64>>>()
// Lanes run loops of different lengths, and the longest is found by a shared atomic.
__device__ int result;

__global__ void collatz_max() {
  __shared__ int longest;
  if (threadIdx.x == 0) longest = 0;
  __syncthreads();
  unsigned n = threadIdx.x + 1;
  int steps = 0;
  while (n != 1 && steps < 200) {
    n = n % 2 ? 3 * n + 1 : n / 2;
    steps++;
  }
  atomicMax(&longest, steps);
  __syncthreads();
  if (threadIdx.x == 0) result = longest;
}
