// litmus: launch shared_lock<<<1, 128>>>()
// Lane 0 of four warps takes a lock in shared memory six times.
__device__ int result;

__global__ void shared_lock() {
  __shared__ int lock, counter;
  if (threadIdx.x == 0) lock = counter = 0;
  __syncthreads();
  if (threadIdx.x % 32 == 0) {
    for (int round = 0; round < 6; round++) {
      int polls = 0;
      while (atomicCAS(&lock, 0, 1) != 0 && polls < 100000) polls++;
      __threadfence_block();
      counter = counter + 1;
      __threadfence_block();
      atomicExch(&lock, 0);
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) result = counter;
}
