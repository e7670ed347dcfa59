// litmus: launch cluster_softmax<<<4, 128>>>()
// A row that spans a cluster: blocks publish their maxima, and then their sums, for the others to read.
#include <cooperative_groups.h>

__device__ int row[1024];

__global__ void __cluster_dims__(4, 1, 1) cluster_softmax() {
  __shared__ int top, sum;
  auto cluster = cooperative_groups::this_cluster();
  int t = threadIdx.x, *own = row + blockIdx.x * 256 + t, a = own[0] + t % 13, b = own[128] + t % 7;
  if (t == 0) top = sum = 0;
  __syncthreads();
  atomicMax(&top, max(a, b));
  cluster.sync();
  int most = __reduce_max_sync(~0u, *cluster.map_shared_rank(&top, t % 4));
  a = 4096 >> (most - a), b = 4096 >> (most - b);
  atomicAdd(&sum, a + b);
  cluster.sync();
  int all = __reduce_add_sync(~0u, *cluster.map_shared_rank(&sum, t % 4)) / 8;
  own[0] = (a << 16) / all, own[128] = (b << 16) / all;
  cluster.sync();
}
