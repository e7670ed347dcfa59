// litmus: launch two_level_barrier<<<8, 128>>>()
// A grid barrier in two levels: the last block of each four arrives for them, and the last of all flips a phase.
__device__ unsigned groups[2 * 32], root;
__device__ volatile int phase;
__device__ float cells[2][1024];

__global__ void two_level_barrier() {
  int id = blockIdx.x * 128 + threadIdx.x;
  float value = id;
  for (int step = 0; step < 3; step++) {
    cells[step % 2][id] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      if (atomicInc(&groups[blockIdx.x / 4 * 32], 3) == 3 && atomicInc(&root, 1) == 1) phase = step + 1;
      for (int polls = 0; phase <= step && polls < 100000; polls++) {}
      __threadfence();
    }
    __syncthreads();
    value += cells[step % 2][id ^ 128 << step];
  }
  cells[1][id] = value;
}
