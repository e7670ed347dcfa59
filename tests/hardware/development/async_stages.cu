// litmus: launch async_stages<<<2, 128>>>(float[8192], float[256])
// Three stages of 16-byte cp.async feed a sum over neighbours' data.
#include <cuda_pipeline.h>

__global__ void async_stages(const float *words, float *output) {
  __shared__ float4 stages[3][128];
  int t = threadIdx.x;
  const float4 *input = (const float4 *)words + blockIdx.x * 1024;
  float sum = 0;
  for (int i = -2; i < 8; i++) {
    if (i + 2 < 8) __pipeline_memcpy_async(&stages[(i + 2) % 3][t], &input[(i + 2) * 128 + t], 16);
    __pipeline_commit();
    if (i < 0) continue;
    __pipeline_wait_prior(2);
    __syncthreads();
    for (int k = 0; k < 4; k++) {
      float4 value = stages[i % 3][(t + k * 32) % 128];
      sum += value.x * value.y + value.z * value.w;
    }
    __syncthreads();
  }
  output[blockIdx.x * 128 + t] = sum;
}
