// litmus: launch nearest_centres<<<2, 128>>>()
// A step of k-means: points find their nearest centre and add themselves to it in shared memory.
__device__ int points[512], centres[8], sums[8], sizes[8];

__global__ void nearest_centres() {
  __shared__ int centre[8], sum[8], size[8];
  int t = threadIdx.x;
  if (t < 8) centre[t] = centres[t] + t * 32, sum[t] = size[t] = 0;
  __syncthreads();
  for (int i = blockIdx.x * 128 + t; i < 512; i += 256) {
    int point = points[i] + i * 61 % 256, best = 0;
    for (int k = 1; k < 8; k++)
      if (abs(centre[k] - point) < abs(centre[best] - point)) best = k;
    atomicAdd(&sum[best], point);
    atomicAdd(&size[best], 1);
  }
  __syncthreads();
  if (t < 8) {
    atomicAdd(&sums[t], sum[t]);
    atomicAdd(&sizes[t], size[t]);
  }
}
