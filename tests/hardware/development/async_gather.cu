// litmus: launch async_gather<<<2, 64>>>()
// Rows that an index list names are gathered by cp.async, and summed once each batch has landed.
#include <cuda_pipeline.h>

__device__ int indices[24];
__device__ float table[64 * 64], output[128];

__global__ void async_gather() {
  __shared__ float rows[4][64];
  __shared__ int wanted[12];
  int t = threadIdx.x;
  if (t < 12) wanted[t] = indices[blockIdx.x * 12 + t] + (t * 23 + blockIdx.x) % 64;
  __syncthreads();
  float sum = 0;
  for (int batch = 0; batch < 3; batch++) {
    for (int k = 0; k < 4; k++) __pipeline_memcpy_async(&rows[k][t], &table[wanted[batch * 4 + k] * 64 + t], 4);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    for (int k = 0; k < 4; k++) sum += rows[k][t] * rows[k][63 - t];
    __syncthreads();
  }
  output[blockIdx.x * 64 + t] = sum;
}
