// litmus: launch tree_descent<<<1, 96>>>()
// Lanes walk a decision tree in shared memory to leaves at different depths, and count their visits.
__device__ int samples[192], visits[64];

__global__ void tree_descent() {
  __shared__ int splits[64], seen[64];
  int t = threadIdx.x;
  if (t < 64) splits[t] = t % 7 == 5 || t >= 32 ? -1 : t * 41 % 90, seen[t] = 0;
  __syncthreads();
  for (int i = t; i < 192; i += 96) {
    int sample = samples[i] + i * 53 % 97, node = 1;
    while (splits[node] >= 0) {
      if (sample < splits[node]) node = 2 * node, sample = sample * 3 % 97;
      else node = 2 * node + 1, sample -= splits[node / 2] / 2;
    }
    atomicAdd(&seen[node], 1);
  }
  __syncthreads();
  if (t < 64 && seen[t]) visits[t] = seen[t];
}
