// litmus: launch async_product<<<1, 64>>>()
// An 8 by 32 by 8 product whose next pair of tiles comes by cp.async while this pair is multiplied.
#include <cuda_pipeline.h>

__device__ float a[256], b[256], c[64];

__global__ void async_product() {
  __shared__ float left[2][8][8], right[2][8][8];
  int x = threadIdx.x % 8, y = threadIdx.x / 8;
  auto fetch = [&](int tile) {
    __pipeline_memcpy_async(&left[tile % 2][y][x], &a[y * 32 + tile * 8 + x], 4);
    __pipeline_memcpy_async(&right[tile % 2][y][x], &b[(tile * 8 + y) * 8 + x], 4);
    __pipeline_commit();
  };
  fetch(0);
  float sum = 0;
  for (int tile = 0; tile < 4; tile++) {
    __pipeline_wait_prior(0);
    __syncthreads();
    if (tile < 3) fetch(tile + 1);
    for (int k = 0; k < 8; k++) sum += left[tile % 2][y][k] * right[tile % 2][k][x];
  }
  c[threadIdx.x] = sum;
}
