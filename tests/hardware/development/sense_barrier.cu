// litmus: launch sense_barrier<<<1, 128>>>()
// Four warps meet eight times at a sense-reversing barrier in shared memory.
__device__ int output[128];

__global__ void sense_barrier() {
  __shared__ int count, cells[2][128];
  __shared__ volatile int sense;
  int t = threadIdx.x, value = t;
  if (t == 0) sense = count = 0;
  __syncthreads();
  for (int round = 1; round <= 8; round++) {
    cells[round % 2][t] = value;
    __syncwarp();
    if (t % 32 == 0) {
      __threadfence_block();
      if (atomicAdd(&count, 1) == 3) {
        count = 0;
        __threadfence_block();
        sense = round;
      } else {
        for (int polls = 0; sense != round && polls < 100000; polls++) {}
      }
      __threadfence_block();
    }
    __syncwarp();
    value += cells[round % 2][(t + 32) % 128];
  }
  output[t] = value;
}
