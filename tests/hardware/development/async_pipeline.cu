// litmus: launch async_pipeline<<<1, 64>>>()
// Eight tiles are summed while the next is on its way into a second buffer by cp.async.
#include <cuda_pipeline.h>

__device__ int input[512];
__device__ int output[64];

__global__ void async_pipeline() {
  __shared__ int tiles[2][64];
  int t = threadIdx.x, sum = 0;
  __pipeline_memcpy_async(&tiles[0][t], &input[t], 4);
  __pipeline_commit();
  for (int i = 0; i < 8; i++) {
    if (i < 7) __pipeline_memcpy_async(&tiles[(i + 1) % 2][t], &input[(i + 1) * 64 + t], 4);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    sum += tiles[i % 2][63 - t];
    __syncthreads();
  }
  output[t] = sum;
}
