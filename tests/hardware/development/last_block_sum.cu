// litmus: launch last_block_sum<<<8, 64>>>()
// Each block publishes its sum, and the last to finish adds them up.
__device__ int input[512];
__device__ volatile int partial[8];
__device__ unsigned finished;
__device__ int result;

__global__ void last_block_sum() {
  __shared__ int sums[64];
  int t = threadIdx.x;
  sums[t] = input[blockIdx.x * 64 + t] + 1;
  __syncthreads();
  for (int half = 32; half > 0; half /= 2) {
    if (t < half) sums[t] += sums[t + half];
    __syncthreads();
  }
  if (t == 0) {
    partial[blockIdx.x] = sums[0];
    __threadfence();
    if (atomicAdd(&finished, 1) == 7) {
      __threadfence();
      int total = 0;
      for (int b = 0; b < 8; b++) total += partial[b];
      result = total;
    }
  }
}
