// litmus: launch geometric_medians<<<48, 192>>>(float[36864], float[36864], float[1152])
// Tiles of sixteen threads each find the geometric median of 64 points by Weiszfeld's reweighted means.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

namespace cg = cooperative_groups;

__global__ void geometric_medians(const float *xs, const float *ys, float *medians) {
  __shared__ float found[24];
  auto block = cg::this_thread_block();
  auto tile = cg::tiled_partition<16>(block);
  int set = blockIdx.x * 12 + tile.meta_group_rank();
  float x[4], y[4], mx = 0, my = 0;
  for (int k = 0; k < 4; k++) {
    unsigned at = set * 64 + k * 16 + tile.thread_rank();
    x[k] = xs[at] + (at * 2654435761u >> 24);
    y[k] = ys[at] + (at * 2246822519u >> 24);
  }
  for (int round = 0; round < 10; round++) {
    float sx = 0, sy = 0, weights = 0;
    for (int k = 0; k < 4; k++) {
      float dx = x[k] - mx, dy = y[k] - my, weight = rsqrtf(dx * dx + dy * dy + 1e-3f);
      sx += weight * x[k], sy += weight * y[k], weights += weight;
    }
    weights = cg::reduce(tile, weights, cg::plus<float>());
    mx = cg::reduce(tile, sx, cg::plus<float>()) / weights;
    my = cg::reduce(tile, sy, cg::plus<float>()) / weights;
  }
  if (tile.thread_rank() < 2)
    found[2 * tile.meta_group_rank() + tile.thread_rank()] = tile.thread_rank() ? my : mx;
  block.sync();
  if (block.thread_rank() < 24) medians[blockIdx.x * 24 + block.thread_rank()] = found[block.thread_rank()];
}
