// litmus: launch dependent_rows<<<3, 128>>>()
// A sparse triangular solve without barriers: a warp to a row, each waiting for the rows that it needs.
__device__ volatile int solved[12];
__device__ volatile float x[12];
__device__ float entries[12 * 32];

__global__ void dependent_rows() {
  int row = blockIdx.x * 4 + threadIdx.x / 32, lane = threadIdx.x % 32, column = row - 3 - 2 * lane;
  float sum = 0;
  if (column >= 0) {
    float entry = entries[row * 32 + lane] + 0.5f;
    for (int polls = 0; !solved[column] && polls < 100000; polls++) {}
    sum = entry * x[column];
  }
  for (int step = 4; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (lane == 0) {
    x[row] = 1 - sum;
    __threadfence();
    solved[row] = 1;
  }
}
