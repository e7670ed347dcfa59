// litmus: launch cluster_cannon<<<4, dim3(16, 16)>>>(float[1024], float[1024], float[1024])
// Four blocks of a cluster multiply matrices, fetching operand tiles from each other's shared memory.
#include <cooperative_groups.h>

__global__ void __cluster_dims__(4, 1, 1) cluster_cannon(const float *a, const float *b, float *c) {
  __shared__ float own_a[256], own_b[256], left[16][17], right[16][17];
  auto cluster = cooperative_groups::this_cluster();
  int x = threadIdx.x, y = threadIdx.y, t = y * 16 + x;
  int row = cluster.block_rank() / 2, column = cluster.block_rank() % 2;
  int at = (row * 16 + y) * 32 + column * 16 + x;
  own_a[t] = a[at] + x;
  own_b[t] = b[at] - y;
  cluster.sync();
  float sum = 0;
  for (int step = 0; step < 2; step++) {
    int k = (row + column + step) % 2;
    left[y][x] = cluster.map_shared_rank(own_a, row * 2 + k)[t];
    right[y][x] = cluster.map_shared_rank(own_b, k * 2 + column)[t];
    __syncthreads();
    for (int j = 0; j < 16; j++) sum += left[y][j] * right[j][x];
    __syncthreads();
  }
  c[at] = sum;
  cluster.sync();
}
