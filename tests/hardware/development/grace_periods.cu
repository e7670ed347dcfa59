// litmus: launch grace_periods<<<17, 32>>>(float[544])
// A writer swaps between two tables and waits for readers to leave the old one before reusing it.
__device__ float tables[2][32];
__device__ volatile int version, reading[16];

__global__ void grace_periods(float *out) {
  int lane = threadIdx.x, reader = blockIdx.x;
  if (reader == 16) {
    for (int next = 1; next <= 3; next++) {
      __stcg(&tables[next & 1][lane], next * 0.5f + lane);
      __threadfence();
      __syncwarp();
      if (lane == 0) version = next;
      __syncwarp();
      __threadfence();
      for (int polls = 0; polls < 100000; polls++) {
        int since = lane < 16 ? reading[lane] : 0;
        if (__all_sync(~0u, since == 0 || since > next)) break;
      }
      __threadfence();
    }
    return;
  }
  float sum = 0;
  for (int query = 0; query < 4; query++) {
    int seen = 0;
    if (lane == 0) {
      reading[reader] = version + 1;
      __threadfence();
      seen = version;
    }
    seen = __shfl_sync(~0u, seen, 0);
    __threadfence();
    sum += __ldcg(&tables[seen & 1][(lane + query) & 31]);
    __threadfence();
    __syncwarp();
    if (lane == 0) reading[reader] = 0;
  }
  out[reader * 32 + lane] = sum;
}
