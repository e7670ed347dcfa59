// litmus: launch async_motion_search<<<48, 256>>>(unsigned[48])
// Blocks prefetch four reference windows by cp.async and find the 8 by 8 patch with the least difference.
#include <cuda_pipeline.h>
__device__ __align__(16) int windows[48][4][24 * 24], patches[48][64];

__global__ void async_motion_search(unsigned *vectors) {
  __shared__ __align__(16) int window[2][24 * 24], patch[64];
  __shared__ unsigned best;
  int t = threadIdx.x, b = blockIdx.x, dx = t % 16, dy = t / 16;
  if (t == 0) best = ~0u;
  if (t < 16) __pipeline_memcpy_async(patch + 4 * t, patches[b] + 4 * t, 16);
  if (t < 144) __pipeline_memcpy_async(window[0] + 4 * t, windows[b][0] + 4 * t, 16);
  __pipeline_commit();
  unsigned mine = ~0u;
  for (int ref = 0; ref < 4; ref++) {
    if (ref < 3 && t < 144)
      __pipeline_memcpy_async(window[~ref & 1] + 4 * t, windows[b][ref + 1] + 4 * t, 16);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    unsigned sad = abs(dx - 8) + abs(dy - 8);
    for (int y = 0; y < 8; y++)
      for (int x = 0; x < 8; x++)
        sad = __sad(window[ref & 1][(dy + y) * 24 + dx + x], patch[y * 8 + x], sad);
    mine = min(mine, sad << 10 | ref << 8 | t);
    __syncthreads();
  }
  mine = __reduce_min_sync(~0u, mine);
  if (t % 32 == 0) atomicMin(&best, mine);
  __syncthreads();
  if (t == 0) vectors[b] = best;
}
