// litmus: launch lane_lock<<<1, 32>>>()
// Every lane of a warp takes one of four shared locks.
__device__ int output[4];

__global__ void lane_lock() {
  __shared__ int locks[4];
  __shared__ volatile int totals[4];
  int t = threadIdx.x, own = t % 4;
  if (t < 4) totals[t] = locks[t] = 0;
  __syncthreads();
  bool done = false;
  for (int tries = 0; !done && tries < 10000; tries++) {
    if (atomicCAS(&locks[own], 0, 1) == 0) {
      __threadfence_block();
      totals[own] = totals[own] + t;
      __threadfence_block();
      atomicExch(&locks[own], 0);
      done = true;
    }
  }
  __syncthreads();
  if (t < 4) output[t] = totals[t];
}
