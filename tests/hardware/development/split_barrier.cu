// litmus: launch split_barrier<<<1, 128>>>()
// Threads arrive at a cuda::barrier, do other work, and then wait.
#include <cuda/barrier>

__device__ int output[128];

__global__ void split_barrier() {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ int cells[2][128];
  int t = threadIdx.x, value = t, other = t;
  if (t == 0) init(&barrier, 128);
  __syncthreads();
  for (int round = 0; round < 8; round++) {
    cells[round % 2][t] = value;
    auto token = barrier.arrive();
    for (int i = 0; i < 6; i++) other = other * other + round;
    barrier.wait(std::move(token));
    value += cells[round % 2][127 - t];
  }
  output[t] = value + other;
}
