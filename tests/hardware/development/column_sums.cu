// litmus: launch column_sums<<<2, dim3(32, 8)>>>(float[2048], float[64], 32, 64)
// Each column of a matrix is summed by eight threads, which then combine through shared memory.
__global__ void column_sums(const float *matrix, float *sums, int height, int width) {
  __shared__ float partial[8][33];
  int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 32 + x;
  float sum = 0;
  for (int row = y; row < height; row += blockDim.y) sum += matrix[row * width + column];
  partial[y][x] = sum;
  __syncthreads();
  for (int half = 4; half > 0; half /= 2) {
    if (y < half) partial[y][x] += partial[y + half][x];
    __syncthreads();
  }
  if (y == 0) sums[column] = partial[0][x];
}
