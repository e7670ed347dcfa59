// litmus: launch cluster_auction<<<8, 64>>>(int[512], 5)
// Bidders across a cluster raise packed bids on items held in distributed shared memory.
#include <cooperative_groups.h>

__global__ void __cluster_dims__(8, 1, 1) cluster_auction(int *won, int rounds) {
  __shared__ unsigned bids[64];
  auto cluster = cooperative_groups::this_cluster();
  unsigned me = cluster.thread_rank(), seed = me * 747796405u + 1;
  int item = -1;
  bids[threadIdx.x] = 0;
  cluster.sync();
  for (int round = 0; round < rounds; round++) {
    seed = seed * 1664525u + 1013904223u;
    int want = item >= 0 ? item : seed >> 23;
    unsigned *price = cluster.map_shared_rank(bids, want / 64) + want % 64;
    if (item < 0) atomicMax(price, (round * 8 + 1 + (seed >> 9) % 12) << 9 | me);
    cluster.sync();
    item = (*price & 511) == me ? want : -1;
    cluster.sync();
  }
  won[me] = item;
}
