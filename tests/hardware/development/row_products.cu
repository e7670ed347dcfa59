// litmus: launch row_products<<<2, 128>>>(float[4096], float[4096], float[8])
// A warp for each row of a sparse matrix, with rows of different lengths.
__global__ void row_products(const float *values, const float *vector, float *result) {
  int row = blockIdx.x * 4 + threadIdx.x / 32, lane = threadIdx.x % 32;
  int start = row * row * 20, end = (row + 1) * (row + 1) * 20;
  float sum = 0;
  for (int at = start + lane; at < end; at += 32) sum += values[at] * vector[at * 17 % 4096];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (lane == 0) result[row] = sum;
}
