// litmus: launch top_k_rounds<<<1, 128>>>()
// Six rounds pick the greatest remaining key, by warp reductions and a shared atomic.
__device__ unsigned keys[128], winners[6];

__global__ void top_k_rounds() {
  __shared__ unsigned best[6];
  int t = threadIdx.x;
  unsigned key = (keys[t] + t * 89 % 127) << 8 | t;
  if (t < 6) best[t] = 0;
  __syncthreads();
  for (int round = 0; round < 6; round++) {
    unsigned top = __reduce_max_sync(~0u, key);
    if (key == top) atomicMax(&best[round], key);
    __syncthreads();
    if (key == best[round]) {
      winners[round] = key;
      key = 0;
    }
  }
}
