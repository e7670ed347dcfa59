// litmus: launch cluster_histogram<<<4, 128>>>()
// The bins of a histogram are spread over the shared memory of a cluster.
#include <cooperative_groups.h>

__device__ int input[2048];
__device__ int bins[256];

__global__ void __cluster_dims__(4, 1, 1) cluster_histogram() {
  __shared__ int own[64];
  auto cluster = cooperative_groups::this_cluster();
  int t = threadIdx.x;
  if (t < 64) own[t] = 0;
  cluster.sync();
  for (int i = 0; i < 4; i++) {
    int at = (blockIdx.x * 4 + i) * 128 + t, bin = (input[at] + at * 37) & 255;
    atomicAdd(cluster.map_shared_rank(own, bin / 64) + bin % 64, 1);
  }
  cluster.sync();
  if (t < 64) bins[blockIdx.x * 64 + t] = own[t];
}
