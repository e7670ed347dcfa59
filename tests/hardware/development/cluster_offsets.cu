// litmus: launch cluster_offsets<<<8, 64>>>()
// A compaction across a cluster: each block adds its count to the shared memory of those after it.
#include <cooperative_groups.h>

__device__ int input[512], output[512];

__global__ void __cluster_dims__(8, 1, 1) cluster_offsets() {
  __shared__ int offset, taken;
  auto cluster = cooperative_groups::this_cluster();
  int t = threadIdx.x, value = input[blockIdx.x * 64 + t] + t * blockIdx.x;
  bool keeps = value % 3 != 0;
  if (t == 0) offset = taken = 0;
  cluster.sync();
  int count = __syncthreads_count(keeps);
  if (t < 8 && t > cluster.block_rank()) atomicAdd(cluster.map_shared_rank(&offset, t), count);
  cluster.sync();
  if (keeps) output[offset + atomicAdd(&taken, 1)] = value;
}
