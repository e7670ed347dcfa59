// litmus: launch broadcast_tree<<<15, 64>>>()
// A row goes down a binary tree of blocks: each waits for its parent's flag, and then raises its own.
__device__ int rows[15 * 64];
__device__ volatile int ready[15 * 32];

__global__ void broadcast_tree() {
  int b = blockIdx.x, t = threadIdx.x, parent = (b - 1) / 2, value = t;
  if (b > 0) {
    for (int polls = 0; !ready[parent * 32] && polls < 100000; polls++) {}
    __threadfence();
    value = rows[parent * 64 + t];
  }
  rows[b * 64 + t] = value + 1;
  __threadfence();
  __syncthreads();
  if (t == 0) ready[b * 32] = 1;
}
