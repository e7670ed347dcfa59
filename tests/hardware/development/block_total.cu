// litmus: launch block_total<<<2, 512>>>()
// Each warp adds its sum to one shared float, and thread 0 adds that to a global.
__device__ float input[1024], total;

__global__ void block_total() {
  __shared__ float sum;
  if (threadIdx.x == 0) sum = 0;
  float value = input[blockIdx.x * 512 + threadIdx.x] + 1;
  __syncthreads();
  for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(~0u, value, step);
  if (threadIdx.x % 32 == 0) atomicAdd(&sum, value);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(&total, sum);
}
