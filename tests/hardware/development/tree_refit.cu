// litmus: launch tree_refit<<<2, 32>>>()
// Threads climb a binary tree from its leaves, and the second to reach a node goes on.
__device__ int visits[64];
__device__ volatile int bounds[128];

__global__ void tree_refit() {
  int node = 64 + blockIdx.x * 32 + threadIdx.x;
  bounds[node] = node * 7 % 50;
  while (node > 1) {
    node /= 2;
    __threadfence();
    if (atomicAdd(&visits[node], 1) == 0) return;
    bounds[node] = max(bounds[2 * node], bounds[2 * node + 1]);
  }
}
