// litmus: launch cluster_ring<<<4, 32>>>()
// Blocks of a cluster pass a row round a ring through each other's shared memory.
#include <cooperative_groups.h>

__device__ int output[128];

__global__ void __cluster_dims__(4, 1, 1) cluster_ring() {
  __shared__ int inbox[2][32];
  auto cluster = cooperative_groups::this_cluster();
  int *next = cluster.map_shared_rank(&inbox[0][0], (cluster.block_rank() + 1) % 4);
  int t = threadIdx.x, value = t + blockIdx.x, sum = value;
  cluster.sync();
  for (int hop = 0; hop < 3; hop++) {
    next[hop % 2 * 32 + t] = value;
    cluster.sync();
    sum += value = inbox[hop % 2][t];
  }
  output[blockIdx.x * 32 + t] = sum;
}
