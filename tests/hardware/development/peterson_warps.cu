// litmus: launch peterson_warps<<<1, 64>>>()
// Two warps take turns by Peterson's algorithm in shared memory.
__device__ int result;

__global__ void peterson_warps() {
  __shared__ volatile int wants[2], turn, total;
  int me = threadIdx.x / 32;
  wants[me] = total = 0;
  __syncthreads();
  if (threadIdx.x % 32 == 0)
    for (int round = 0; round < 10; round++) {
      wants[me] = 1;
      __threadfence_block();
      turn = 1 - me;
      __threadfence_block();
      for (int polls = 0; wants[1 - me] && turn != me && polls < 100000; polls++) {}
      total = total + round;
      __threadfence_block();
      wants[me] = 0;
    }
  __syncthreads();
  if (threadIdx.x == 0) result = total;
}
