// litmus: launch match_counts<<<1, 128>>>()
// Lanes with equal keys elect a leader, which counts them all.
__device__ int keys[768];
__device__ int counts[16];

__global__ void match_counts() {
  __shared__ int own[16];
  int t = threadIdx.x;
  if (t < 16) own[t] = 0;
  __syncthreads();
  for (int i = 0; i < 6; i++) {
    int key = (keys[i * 128 + t] + t * t + i) & 15;
    unsigned peers = __match_any_sync(~0u, key);
    if (__ffs(peers) - 1 == t % 32) atomicAdd(&own[key], __popc(peers));
  }
  __syncthreads();
  if (t < 16) counts[t] = own[t];
}
