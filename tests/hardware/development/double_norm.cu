// litmus: launch double_norm<<<4, 256>>>(double[4096], double[1], 4096)
// A sum of squares in doubles: a grid-stride loop, a tree in dynamic steps, and a global atomic.
__global__ void double_norm(const double *input, double *result, int n) {
  __shared__ double sums[256];
  double sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
    sum += input[i] * input[i];
  sums[threadIdx.x] = sum;
  for (int half = blockDim.x / 2; half > 0; half >>= 1) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) atomicAdd(result, sums[0]);
}
