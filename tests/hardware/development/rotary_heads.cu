// litmus: launch rotary_heads<<<100, dim3(32, 4)>>>(u32[12800], 10000.0f)
// Each warp normalises one half-precision attention head and rotates its pairs by the token's position.
#include <cuda_fp16.h>

__global__ void rotary_heads(unsigned *raw_heads, float theta) {
  auto *heads = reinterpret_cast<__half2 *>(raw_heads);
  int pair = threadIdx.x, at = (blockIdx.x * 4 + threadIdx.y) * 32 + pair;
  __half2 v = __hadd2(heads[at], __floats2half2_rn(0.03f * pair, 0.5f));
  __half2 squares = __hmul2(v, v);
  for (int d = 16; d; d /= 2) squares = __hadd2(squares, __shfl_xor_sync(~0u, squares, d));
  float mean = (__low2float(squares) + __high2float(squares)) / 64;
  v = __hmul2(v, __float2half2_rn(rsqrtf(mean + 1e-5f)));
  float sine, cosine;
  sincosf(blockIdx.x * powf(theta, -pair / 32.0f), &sine, &cosine);
  __half2 crossed = __hmul2(__lowhigh2highlow(v), __floats2half2_rn(-sine, sine));
  heads[at] = __hfma2(v, __float2half2_rn(cosine), crossed);
}
