// litmus: launch backoff_lock<<<4, 32>>>()
// A lock whose waiters sleep for twice as long after each failure.
__device__ int lock;
__device__ int totals[32];

__global__ void backoff_lock() {
  for (int round = 0; round < 2; round++) {
    if (threadIdx.x == 0) {
      unsigned pause = 8;
      for (int tries = 0; atomicCAS(&lock, 0, 1) != 0 && tries < 10000; tries++) {
        __nanosleep(pause);
        if (pause < 256) pause *= 2;
      }
      __threadfence();
    }
    __syncwarp();
    totals[threadIdx.x] += blockIdx.x;
    __threadfence();
    __syncwarp();
    if (threadIdx.x == 0) atomicExch(&lock, 0);
  }
}
