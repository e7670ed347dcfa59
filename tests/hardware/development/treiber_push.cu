// litmus: launch treiber_push<<<4, 64>>>()
// Lane 0 of each warp pushes two nodes on a lock-free stack.
__device__ int top;
__device__ int below[32];

__global__ void treiber_push() {
  if (threadIdx.x % 32 != 0) return;
  for (int i = 0; i < 2; i++) {
    int node = 1 + (blockIdx.x * 2 + threadIdx.x / 32) * 2 + i, seen = *(volatile int *)&top;
    for (int tries = 0; tries < 1000; tries++) {
      below[node] = seen;
      __threadfence();
      int old = atomicCAS(&top, seen, node);
      if (old == seen) break;
      seen = old;
    }
  }
}
