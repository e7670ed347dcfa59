// litmus: launch async_plane_sweep<<<6, dim3(32, 8)>>>(float[15360], float[15360], 10)
// A seven-point stencil marches through planes that cp.async fetches ahead into a shared ring.
#include <cuda_pipeline.h>

__global__ void async_plane_sweep(const float *in, float *out, int depth) {
  __shared__ float planes[4][8][32];
  int x = threadIdx.x, y = threadIdx.y, at = blockIdx.x * depth * 256 + y * 32 + x;
  for (int z = 0; z < 3; z++) {
    __pipeline_memcpy_async(&planes[z][y][x], in + at + z * 256, 4);
    __pipeline_commit();
  }
  float below = 0;
  for (int z = 0; z < depth - 1; z++) {
    __pipeline_wait_prior(1);
    __syncthreads();
    if (z + 3 < depth) __pipeline_memcpy_async(&planes[(z + 3) % 4][y][x], in + at + (z + 3) * 256, 4);
    __pipeline_commit();
    auto &p = planes[z % 4];
    float centre = p[y][x], around = below + planes[(z + 1) % 4][y][x];
    around += p[y][(x + 1) % 32] + p[y][(x + 31) % 32] + p[(y + 1) % 8][x] + p[(y + 7) % 8][x];
    out[at + z * 256] = 0.4f * centre + 0.1f * around;
    below = centre;
  }
}
