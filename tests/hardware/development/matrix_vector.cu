// litmus: launch matrix_vector<<<2, 256>>>(float[2048], float[128], float[16], 128)
// The vector is staged in shared memory, and each warp reduces one row.
__global__ void matrix_vector(const float *matrix, const float *vector, float *result, int width) {
  __shared__ float staged[128];
  for (int i = threadIdx.x; i < width; i += blockDim.x) staged[i] = vector[i];
  __syncthreads();
  int row = blockIdx.x * 8 + threadIdx.x / 32;
  float sum = 0;
  for (int i = threadIdx.x % 32; i < width; i += 32) sum += matrix[row * width + i] * staged[i];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) result[row] = sum;
}
