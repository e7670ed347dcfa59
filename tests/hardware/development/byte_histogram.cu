// litmus: launch byte_histogram<<<4, 256>>>(u8[8192], u32[256], 8192)
// A histogram of bytes, private to each block and then merged.
__global__ void byte_histogram(const unsigned char *text, unsigned *bins, int n) {
  __shared__ unsigned own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
    atomicAdd(&own[(text[i] + i * i / 16) & 255], 1);
  __syncthreads();
  if (own[threadIdx.x]) atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}
