// litmus: launch combining_maxima<<<128, 96>>>(float[49152], float[1])
// Blocks climb a four-way tree of counters, and the last to reach each node merges its children's maxima.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;

__device__ volatile float partial[5][128];
__device__ unsigned arrivals[4][32];

__global__ void combining_maxima(const float *samples, float *peak) {
  __shared__ float warps[3];
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  int id = blockIdx.x * 96 + threadIdx.x, node = blockIdx.x, level = 0;
  float best = 0;
  for (int i = id; i < 49152; i += 12288) best = fmaxf(best, fabsf(samples[i] + i % 977));
  best = cg::reduce(warp, best, cg::greater<float>());
  if (warp.thread_rank() == 0) warps[warp.meta_group_rank()] = best;
  __syncthreads();
  if (threadIdx.x) return;
  best = fmaxf(best, fmaxf(warps[1], warps[2]));
  for (int width = 128; width > 1; width = (width + 3) / 4, level++) {
    int children = min(width, 4);
    partial[level][node] = best;
    node /= 4;
    __threadfence();
    if (atomicAdd(&arrivals[level][node], 1) != children - 1) return;
    __threadfence();
    for (int c = 0; c < children; c++) best = fmaxf(best, partial[level][node * 4 + c]);
  }
  *peak = best;
}
