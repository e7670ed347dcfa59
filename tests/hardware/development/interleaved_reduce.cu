// litmus: launch interleaved_reduce<<<1, 512>>>()
// A reduction with interleaved addressing, whose bank conflicts double at each step.
__device__ int input[1024];
__device__ int result;

__global__ void interleaved_reduce() {
  __shared__ int sums[1024];
  int t = threadIdx.x;
  sums[t] = input[t] + 1;
  sums[t + 512] = input[t + 512] + 1;
  __syncthreads();
  for (int stride = 1; stride < 1024; stride *= 2) {
    int at = 2 * stride * t;
    if (at < 1024) sums[at] += sums[at + stride];
    __syncthreads();
  }
  if (t == 0) result = sums[0];
}
