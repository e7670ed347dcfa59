// litmus: launch euclid_pairs<<<1, 128>>>()
// Binary greatest common divisors, whose lanes part at every turn, combined over the block.
__device__ unsigned numbers[128], coprime;

__global__ void euclid_pairs() {
  unsigned t = threadIdx.x, a = (numbers[t] + t * 617 + 90) | 1, b = t * t + 15;
  while (b != 0) {
    b >>= __ffs(b) - 1;
    if (a > b) {
      unsigned larger = a;
      a = b, b = larger;
    }
    b -= a;
  }
  numbers[t] = a;
  int count = __syncthreads_count(a == 1);
  if (t == 0) coprime = count;
}
