// litmus: launch flat_combining<<<1, 128>>>()
// Warps post requests in shared memory, and whichever wins a lock serves all that are pending.
__device__ int output[4];

__global__ void flat_combining() {
  __shared__ int lock, total;
  __shared__ volatile int requests[4];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  if (lane == 0) requests[warp] = 0;
  if (threadIdx.x == 0) lock = total = 0;
  __syncthreads();
  for (int round = 1; round <= 5; round++) {
    if (lane == 0) requests[warp] = round;
    __syncwarp();
    for (int polls = 0; requests[warp] != 0 && polls < 100000; polls++) {
      int won = lane == 0 && atomicCAS(&lock, 0, 1) == 0;
      if (!__any_sync(~0u, won)) continue;
      int asked = lane < 4 ? requests[lane] : 0, sum = __reduce_add_sync(~0u, asked);
      if (asked) requests[lane] = 0;
      if (lane == 0) {
        total += sum;
        __threadfence_block();
        atomicExch(&lock, 0);
      }
      __syncwarp();
    }
  }
  __syncthreads();
  if (lane == 0) output[warp] = total;
}
