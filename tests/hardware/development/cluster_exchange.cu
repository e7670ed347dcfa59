// litmus: launch cluster_exchange<<<2, 32>>>()
// Two blocks of a cluster read each other's shared memory between cluster barriers.
#include <cooperative_groups.h>

__device__ int output[64];

__global__ void __cluster_dims__(2, 1, 1) cluster_exchange() {
  __shared__ int cells[32];
  auto cluster = cooperative_groups::this_cluster();
  int *other = cluster.map_shared_rank(cells, cluster.block_rank() ^ 1);
  int value = threadIdx.x;
  for (int round = 0; round < 3; round++) {
    cells[threadIdx.x] = value;
    cluster.sync();
    value += other[threadIdx.x];
    cluster.sync();
  }
  output[blockIdx.x * 32 + threadIdx.x] = value;
}
