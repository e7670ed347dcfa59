// litmus: launch cluster_stencil<<<2, 256>>>()
// Two blocks smooth a field, and read their edge cells from each other's shared memory.
#include <cooperative_groups.h>

__device__ float field[512];

__global__ void __cluster_dims__(2, 1, 1) cluster_stencil() {
  __shared__ float cells[2][256];
  auto cluster = cooperative_groups::this_cluster();
  float *other = cluster.map_shared_rank(&cells[0][0], cluster.block_rank() ^ 1);
  int t = threadIdx.x;
  float own = field[blockIdx.x * 256 + t];
  for (int step = 0; step < 4; step++) {
    cells[step % 2][t] = own;
    cluster.sync();
    float left = t > 0 ? cells[step % 2][t - 1] : other[step % 2 * 256 + 255];
    float right = t < 255 ? cells[step % 2][t + 1] : other[step % 2 * 256];
    own = 0.5f * own + 0.25f * (left + right);
  }
  cluster.sync();
  field[blockIdx.x * 256 + t] = own;
}
