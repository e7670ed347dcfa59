// litmus: launch mp_shared_warps<<<1, 64>>>()
// Two warps pass a message back and forth through shared memory, with block fences.
__device__ int result;

__global__ void mp_shared_warps() {
  __shared__ int message;
  __shared__ volatile int turn;
  if (threadIdx.x == 0) message = turn = 0;
  __syncthreads();
  if (threadIdx.x % 32 == 0) {
    for (int mine = threadIdx.x / 32; mine < 24; mine += 2) {
      int polls = 0;
      while (turn != mine && polls < 100000) polls++;
      __threadfence_block();
      message = message + 1;
      __threadfence_block();
      turn = mine + 1;
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) result = message;
}
