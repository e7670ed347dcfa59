// litmus: launch grid_barrier<<<4, 64>>>()
// Four rounds in which each block reads what its neighbour wrote before a grid barrier.
__device__ int cells[1280];
__device__ int arrived;

__global__ void grid_barrier() {
  int own = blockIdx.x * 64 + threadIdx.x;
  int value = own;
  for (int round = 0; round < 4; round++) {
    cells[round * 256 + own] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      atomicAdd(&arrived, 1);
      int polls = 0;
      while (*(volatile int *)&arrived < 4 * (round + 1) && polls < 100000) polls++;
      __threadfence();
    }
    __syncthreads();
    value += cells[round * 256 + (own + 64) % 256];
  }
  cells[1024 + own] = value;
}
