// litmus: launch many_producers<<<1, 128>>>()
// Three warps append to a shared queue by ticket, and a fourth takes the items in order as they appear.
__device__ int output[32];

__global__ void many_producers() {
  __shared__ int tail, rows[12][32];
  __shared__ volatile int filled[12];
  int t = threadIdx.x, lane = t % 32, value = t;
  if (t < 12) filled[t] = 0;
  if (t == 0) tail = 0;
  __syncthreads();
  if (t >= 32) {
    for (int i = 0; i < 4; i++) {
      for (int k = 0; k < 10; k++) value = value * 5 + (value >> 7);
      int slot = __shfl_sync(~0u, lane == 0 ? atomicAdd(&tail, 1) : 0, 0);
      rows[slot][lane] = value;
      __syncwarp();
      __threadfence_block();
      if (lane == 0) filled[slot] = 1;
    }
  } else {
    for (int slot = 0; slot < 12; slot++) {
      for (int polls = 0; !filled[slot] && polls < 100000; polls++) {}
      __threadfence_block();
      value ^= rows[slot][lane];
    }
    output[lane] = value;
  }
}
