// litmus: launch pipelined_half_filter<<<8, 128>>>(u32[24576], u32[4096])
// A three-stage cuda::pipeline streams half2 frames through shared memory into a running filter.
#include <cuda/pipeline>
#include <cuda_fp16.h>

__global__ void pipelined_half_filter(const unsigned *raw_in, unsigned *raw_out) {
  auto *in = reinterpret_cast<const uint4 *>(raw_in);
  auto *out = reinterpret_cast<__half2 *>(raw_out);
  __shared__ uint4 stage[3][128];
  auto pipe = cuda::make_pipeline();
  int t = threadIdx.x, fetched = 0;
  const __half2 keep = __float2half2_rn(0.875f), bias = __floats2half2_rn(0.5f, -0.5f);
  __half2 state[4] = {bias, bias, bias, bias};
  for (int frame = 0; frame < 6; frame++) {
    for (; fetched < 6 && fetched < frame + 3; fetched++) {
      pipe.producer_acquire();
      cuda::memcpy_async(&stage[fetched % 3][t], in + (blockIdx.x * 6 + fetched) * 128 + t,
                         cuda::aligned_size_t<16>(16), pipe);
      pipe.producer_commit();
    }
    pipe.consumer_wait();
    __syncthreads();
    const __half2 *x = reinterpret_cast<const __half2 *>(&stage[frame % 3][127 - t]);
    for (int k = 0; k < 4; k++) state[k] = __hfma2(state[k], keep, __habs2(__hsub2(x[k], bias)));
    __syncthreads();
    pipe.consumer_release();
  }
  for (int k = 0; k < 4; k++) out[blockIdx.x * 512 + k * 128 + t] = state[k];
}
