// litmus: launch modular_transform<<<2, 128, 2048>>>(u32[512], 998244353)
// A number-theoretic transform of 256 points in dynamic shared memory, with 64-bit remainders.
__device__ unsigned power(unsigned long long base, unsigned exponent, unsigned prime) {
  unsigned long long result = 1;
  for (; exponent; exponent /= 2, base = base * base % prime)
    if (exponent & 1) result = result * base % prime;
  return result;
}

__global__ void modular_transform(unsigned *data, unsigned prime) {
  extern __shared__ unsigned memory[];
  unsigned *points = memory, *twiddles = memory + 256, t = threadIdx.x;
  for (unsigned i = t; i < 256; i += 128) points[__brev(i) >> 24] = data[blockIdx.x * 256 + i] + i * i;
  twiddles[t] = power(power(3, (prime - 1) / 256, prime), t, prime);
  __syncthreads();
  for (unsigned span = 1; span < 256; span *= 2) {
    unsigned k = t & (span - 1), at = 2 * (t - k) + k, a = points[at];
    unsigned b = (unsigned long long)points[at + span] * twiddles[k * (128 / span)] % prime;
    points[at] = a + b >= prime ? a + b - prime : a + b;
    points[at + span] = a >= b ? a - b : a + prime - b;
    __syncthreads();
  }
  for (unsigned i = t; i < 256; i += 128) data[blockIdx.x * 256 + i] = points[i];
}
