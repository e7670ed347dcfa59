// litmus: launch layer_norm<<<4, 128>>>(float[2048], float[2048], 512)
// Each block normalises a row, with its mean and variance summed by shuffles and shared memory.
__global__ void layer_norm(const float *input, float *output, int width) {
  __shared__ float partial[2][4];
  const float *row = input + blockIdx.x * width;
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) {
    float value = row[i] + i;
    sum += value;
    squares += value * value;
  }
  for (int step = 16; step > 0; step /= 2) {
    sum += __shfl_xor_sync(~0u, sum, step);
    squares += __shfl_xor_sync(~0u, squares, step);
  }
  if (threadIdx.x % 32 == 0) {
    partial[0][threadIdx.x / 32] = sum;
    partial[1][threadIdx.x / 32] = squares;
  }
  __syncthreads();
  sum = squares = 0;
  for (int w = 0; w < 4; w++) sum += partial[0][w], squares += partial[1][w];
  float mean = sum / width, scale = rsqrtf(squares / width - mean * mean + 1e-5f);
  for (int i = threadIdx.x; i < width; i += blockDim.x)
    output[blockIdx.x * width + i] = (row[i] - mean) * scale;
}
