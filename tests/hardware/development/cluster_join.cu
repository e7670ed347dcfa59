// litmus: launch cluster_join<<<32, 256>>>(int[4])
// Clusters of eight build a chained hash table in distributed shared memory and probe it for a join count.
#include <cooperative_groups.h>
namespace cg = cooperative_groups;

__global__ void __cluster_dims__(8, 1, 1) cluster_join(int *matches) {
  __shared__ int heads[256], next[256];
  __shared__ unsigned keys[256];
  cg::cluster_group cluster = cg::this_cluster();
  int t = threadIdx.x, row = cluster.block_rank() * 256 + t;
  heads[t] = -1;
  keys[t] = row * row + blockIdx.x / 8;
  cluster.sync();
  unsigned bucket = keys[t] * 2654435761u >> 21;
  next[t] = atomicExch(cluster.map_shared_rank(heads, bucket / 256) + bucket % 256, row);
  cluster.sync();
  unsigned wanted = 4 * row * row + blockIdx.x / 8;
  bucket = wanted * 2654435761u >> 21;
  int found = 0, at = cluster.map_shared_rank(heads, bucket / 256)[bucket % 256];
  for (int hops = 0; at >= 0 && hops < 2048; hops++) {
    found += cluster.map_shared_rank(keys, at / 256)[at % 256] == wanted;
    at = cluster.map_shared_rank(next, at / 256)[at % 256];
  }
  found = __reduce_add_sync(~0u, found);
  if (t % 32 == 0 && found) atomicAdd(&matches[blockIdx.x / 8], found);
  cluster.sync();
}
