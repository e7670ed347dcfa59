// litmus: launch cluster_reduce<<<8, 128>>>()
// Each block of a cluster writes its sum into the first block's shared memory.
#include <cooperative_groups.h>

__device__ float input[2048];
__device__ float result;

__global__ void __cluster_dims__(8, 1, 1) cluster_reduce() {
  __shared__ float sums[32];
  auto cluster = cooperative_groups::this_cluster();
  int t = threadIdx.x;
  float sum = input[blockIdx.x * 256 + t] + input[blockIdx.x * 256 + 128 + t];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  cluster.sync();
  if (t % 32 == 0) cluster.map_shared_rank(sums, 0)[cluster.block_rank() * 4 + t / 32] = sum;
  cluster.sync();
  if (cluster.block_rank() == 0 && t < 32) {
    sum = sums[t];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    if (t == 0) result = sum;
  }
}
