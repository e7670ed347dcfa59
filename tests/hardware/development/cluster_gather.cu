// litmus: launch cluster_gather<<<4, 64>>>()
// Every block of a cluster gathers the others' rows, with work between its arrive and its wait.
#include <cooperative_groups.h>

__device__ float input[256], output[256];

__global__ void __cluster_dims__(4, 1, 1) cluster_gather() {
  __shared__ float row[64];
  auto cluster = cooperative_groups::this_cluster();
  int t = threadIdx.x, id = blockIdx.x * 64 + t;
  float own = row[t] = input[id] + id;
  cluster.barrier_arrive();
  for (int k = 0; k < 12; k++) own = own * 0.5f + k;
  cluster.barrier_wait();
  float sum = 0;
  for (int rank = 0; rank < 4; rank++)
    for (int k = 0; k < 2; k++) sum += cluster.map_shared_rank(row, rank)[(t + 32 * k) % 64];
  cluster.barrier_arrive();
  output[id] = sum * own;
  cluster.barrier_wait();
}
