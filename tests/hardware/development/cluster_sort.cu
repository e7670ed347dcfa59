// litmus: launch cluster_sort<<<4, 64>>>()
// The last merges of a bitonic sort, whose wide strides reach into the other blocks of a cluster.
#include <cooperative_groups.h>

__device__ int keys[256];

__global__ void __cluster_dims__(4, 1, 1) cluster_sort() {
  __shared__ int cells[2][64];
  auto cluster = cooperative_groups::this_cluster();
  int t = threadIdx.x, id = blockIdx.x * 64 + t, key = keys[id] + abs(id - 100), side = 0;
  for (int stride = 128; stride > 0; stride /= 2, side ^= 1) {
    int other;
    if (stride >= 64) {
      cells[side][t] = key;
      cluster.sync();
      other = cluster.map_shared_rank(cells[side], blockIdx.x ^ stride / 64)[t];
    } else if (stride == 32) {
      cluster.sync();
      cells[side][t] = key;
      __syncthreads();
      other = cells[side][t ^ 32];
    } else {
      other = __shfl_xor_sync(~0u, key, stride);
    }
    key = id & stride ? max(key, other) : min(key, other);
  }
  keys[id] = key;
}
