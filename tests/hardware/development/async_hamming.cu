// litmus: launch async_hamming<<<66, 128>>>(unsigned[202752], unsigned[8448])
// Binary descriptors stream through two cp.async buffers while each thread keeps its nearest match.
#include <cuda_pipeline.h>

__global__ void async_hamming(const unsigned *database, unsigned *nearest) {
  __shared__ uint4 stage[2][128];
  int t = threadIdx.x, lane = t % 32, first = t - lane;
  const uint4 *mine = reinterpret_cast<const uint4 *>(database) + blockIdx.x * 768;
  unsigned query = (lane + 1) * 2654435761u, best = ~0u;
  __pipeline_memcpy_async(&stage[0][t], mine + t, 16);
  __pipeline_commit();
  for (int tile = 0; tile < 6; tile++) {
    if (tile < 5) __pipeline_memcpy_async(&stage[~tile & 1][t], mine + (tile + 1) * 128 + t, 16);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncwarp();
    for (int k = first; k < first + 32; k++) {
      uint4 d = stage[tile & 1][k];
      unsigned bits = __popc(d.x ^ query) + __popc(d.y ^ query * 3) + __popc(d.z ^ query * 5) +
                      __popc(d.w ^ query * 7);
      best = min(best, bits << 16 | (tile * 128 + k));
    }
    __syncwarp();
  }
  nearest[blockIdx.x * 128 + t] = best;
}
