// litmus: launch quantise_rows<<<64, 256>>>(u32[32768], u32[16384], float[64])
// Each block finds the largest magnitude in a bfloat16 row and rescales the row to signed bytes.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
namespace cg = cooperative_groups;

struct __align__(8) Four { __nv_bfloat162 low, high; };

__global__ void quantise_rows(const unsigned *raw_in, unsigned *raw_out, float *scales) {
  auto *in = reinterpret_cast<const Four *>(raw_in);
  auto *out = reinterpret_cast<char4 *>(raw_out);
  __shared__ float peaks[8];
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  int t = threadIdx.x, i = blockIdx.x * 256 + t;
  Four v = in[i];
  __nv_bfloat162 bias = __floats2bfloat162_rn(0.02f * t + 0.1f, 1.5f - 0.01f * t);
  float2 a = __bfloat1622float2(__hadd2(v.low, bias)), b = __bfloat1622float2(__hsub2(v.high, bias));
  float peak = fmaxf(fmaxf(fabsf(a.x), fabsf(a.y)), fmaxf(fabsf(b.x), fabsf(b.y)));
  peak = cg::reduce(warp, peak, cg::greater<float>());
  if (warp.thread_rank() == 0) peaks[t / 32] = peak;
  __syncthreads();
  for (int w = 0; w < 8; w++) peak = fmaxf(peak, peaks[w]);
  float scale = 127 / peak;
  out[i] = make_char4(__float2int_rn(a.x * scale), __float2int_rn(a.y * scale),
                      __float2int_rn(b.x * scale), __float2int_rn(b.y * scale));
  if (t == 0) scales[blockIdx.x] = peak / 127;
}
