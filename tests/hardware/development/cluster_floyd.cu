// litmus: launch cluster_floyd<<<4, 64>>>(int[256])
// A cluster runs Floyd-Warshall on 16 nodes, reading each pivot row from the block that owns it.
#include <cooperative_groups.h>

__global__ void __cluster_dims__(4, 1, 1) cluster_floyd(int *distance) {
  __shared__ int rows[4][16];
  auto cluster = cooperative_groups::this_cluster();
  int j = threadIdx.x % 16, r = threadIdx.x / 16, i = cluster.block_rank() * 4 + r;
  int d = i == j ? 0 : distance[i * 16 + j] + 1 + (i * 37 + j * 11) % 53;
  for (int k = 0; k < 16; k++) {
    if (i == k) rows[r][j] = d;
    cluster.sync();
    int onward = cluster.map_shared_rank(&rows[k % 4][0], k / 4)[j];
    d = min(d, __shfl_sync(~0u, d, k, 16) + onward);
  }
  distance[i * 16 + j] = d;
  cluster.sync();
}
