// litmus: launch block_scan<<<1, 128>>>()
// An inclusive scan in shared memory, with two barriers a step.
__device__ int input[128];
__device__ int output[128];

__global__ void block_scan() {
  __shared__ int sums[128];
  int t = threadIdx.x;
  sums[t] = input[t] + t;
  __syncthreads();
  for (int step = 1; step < 128; step *= 2) {
    int before = t >= step ? sums[t - step] : 0;
    __syncthreads();
    sums[t] += before;
    __syncthreads();
  }
  output[t] = sums[t];
}
