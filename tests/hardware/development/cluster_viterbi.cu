// litmus: launch cluster_viterbi<<<8, 64>>>(int[512])
// Clusters of four decode a 256-state trellis, reading predecessors from distributed shared memory.
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__device__ unsigned survivors[2][10][8];

__global__ void __cluster_dims__(4, 1, 1) cluster_viterbi(int *metrics) {
  __shared__ int cost[2][64];
  cg::cluster_group cluster = cg::this_cluster();
  int t = threadIdx.x, state = cluster.block_rank() * 64 + t, stream = blockIdx.x / 4;
  unsigned received = 0x9e3779b9u * (stream + 1);
  cost[0][t] = state ? 1000 : 0;
  cluster.sync();
  for (int step = 0; step < 10; step++) {
    int path[2], symbol = received >> (2 * step) & 3;
    for (int top = 0; top < 2; top++) {
      int bits = top << 8 | state, from = bits >> 1;
      int sent = (__popc(bits & 0753) & 1) << 1 | (__popc(bits & 0561) & 1);
      path[top] = cluster.map_shared_rank(cost[step & 1], from / 64)[from % 64] + __popc(sent ^ symbol);
    }
    cost[~step & 1][t] = min(path[0], path[1]);
    unsigned choices = __ballot_sync(~0u, path[1] < path[0]);
    if (t % 32 == 0) survivors[stream][step][state / 32] = choices;
    cluster.sync();
  }
  metrics[blockIdx.x * 64 + t] = cost[0][t];
}
