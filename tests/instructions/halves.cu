// litmus: launch halves<<<1, 32>>>(1.5f)
// Arithmetic on halves and pairs of them, with values that every order of rounding leaves exact.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ unsigned digests[32];

template <class Pair, class One> __device__ void mix_all(unsigned &h, Pair p, Pair q, Pair k, One c) {
  auto mix = [&](Pair v) { h = h * 33 ^ *reinterpret_cast<unsigned *>(&v); };
  mix(p + q), mix(p - q), mix(p * k), mix(__hfma2(p, k, q)), mix(__hneg2(p) * q), mix(__habs2(p) + k);
  mix(__hmax2(p, q)), mix(__hmin2(p, k)), mix(__lowhigh2highlow(p) + q), mix(p * Pair(c, c));
  mix(Pair(p.x + q.y, p.y * c)), mix(Pair(__hfma(p.y, c, q.x), __hmax(p.x, q.y)));
  mix(p * Pair(One(2), One(0.5f))), mix(p + Pair(One(1), One(-3))), mix(__hfma2(p, q, Pair(One(1), One(2))));
  mix(__hfma2_relu(p, k, q));
  h = h * 33 ^ (p.x < q.y) + 2 * (p.y == c) + 8 * int(float(p.y) - float(q.x));
}

__global__ void halves(float f) {
  float x = int(threadIdx.x % 8) - 3, y = threadIdx.x / 8 + 1;
  unsigned h = 0;
  mix_all(h, __floats2half2_rn(x, y), __floats2half2_rn(y, -x), __floats2half2_rn(f, 2), __float2half(f));
  mix_all(h, __floats2bfloat162_rn(x, y), __floats2bfloat162_rn(y, -x), __floats2bfloat162_rn(f, 2),
          __float2bfloat16(f));
  digests[threadIdx.x] = h ^ __half2int_rn(__int2half_rn(threadIdx.x) * __float2half(f));
}
