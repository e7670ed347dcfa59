// litmus: launch cluster_farthest_points<<<16, 256>>>(int[4096], int[32])
// Each cluster samples eight of its 1024 points, each time the one farthest from all that it has chosen.
#include <cooperative_groups.h>

__global__ void __cluster_dims__(4, 1, 1) cluster_farthest_points(const int *cloud, int *samples) {
  __shared__ int points[256];
  __shared__ unsigned bids[2][32];
  auto cluster = cooperative_groups::this_cluster();
  unsigned t = threadIdx.x, lane = t % 32, rank = cluster.block_rank(), at = blockIdx.x * 256 + t;
  int own = cloud[at] + (at * 2654435761u >> 14), nearest = 1 << 20, chosen = 0;
  points[t] = own;
  cluster.sync();
  for (int round = 0; round < 8; round++) {
    int other = cluster.map_shared_rank(points, chosen / 256)[chosen % 256];
    int dx = (own & 511) - (other & 511), dy = (own >> 9) - (other >> 9);
    nearest = min(nearest, dx * dx + dy * dy);
    unsigned bid = __reduce_max_sync(~0u, (unsigned)nearest << 10 | rank * 256 + t);
    if (lane < 4) cluster.map_shared_rank(bids[round % 2], lane)[rank * 8 + t / 32] = bid;
    cluster.sync();
    chosen = __reduce_max_sync(~0u, bids[round % 2][lane]) & 1023;
    if (rank == 0 && t == 0) samples[blockIdx.x / 4 * 8 + round] = chosen;
  }
}
