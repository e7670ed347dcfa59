// litmus: launch softmax_row<<<2, 256>>>()
// A softmax: a maximum and a sum over the block, each by shuffles and shared memory.
__device__ float rows[2048];

__device__ float over_block(float value, bool maximum, float *partial) {
  for (int step = 16; step > 0; step /= 2) {
    float other = __shfl_xor_sync(~0u, value, step);
    value = maximum ? fmaxf(value, other) : value + other;
  }
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  value = partial[0];
  for (int w = 1; w < 8; w++) value = maximum ? fmaxf(value, partial[w]) : value + partial[w];
  __syncthreads();
  return value;
}

__global__ void softmax_row() {
  __shared__ float partial[8];
  float *row = rows + blockIdx.x * 1024 + threadIdx.x, own[4], top = -1e30f, sum = 0;
  for (int i = 0; i < 4; i++) top = fmaxf(top, own[i] = row[i * 256] + 0.01f * threadIdx.x);
  top = over_block(top, true, partial);
  for (int i = 0; i < 4; i++) sum += own[i] = __expf(own[i] - top);
  sum = over_block(sum, false, partial);
  for (int i = 0; i < 4; i++) row[i * 256] = own[i] / sum;
}
