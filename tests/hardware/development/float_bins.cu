// litmus: launch float_bins<<<2, 128>>>()
// Weights are added to bins by float atomics, first in shared memory and then in global.
__device__ float weights[1024];
__device__ float bins[64];

__global__ void float_bins() {
  __shared__ float own[64];
  int t = threadIdx.x;
  if (t < 64) own[t] = 0;
  __syncthreads();
  for (int i = 0; i < 4; i++) {
    int at = (blockIdx.x * 4 + i) * 128 + t;
    atomicAdd(&own[at * at / 8 % 64], weights[at] + 1.5f);
  }
  __syncthreads();
  if (t < 64) atomicAdd(&bins[t], own[t]);
}
