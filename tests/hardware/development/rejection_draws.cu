// litmus: launch rejection_draws<<<2, 64>>>()
// Lanes draw until a point falls in a narrow ring, so they leave their loop at different turns.
__device__ unsigned output[128], total;

__global__ void rejection_draws() {
  __shared__ unsigned draws;
  unsigned id = blockIdx.x * 64 + threadIdx.x, state = id * 747796405u + 1, count = 0, sum = 0;
  if (threadIdx.x == 0) draws = 0;
  __syncthreads();
  for (int sample = 0; sample < 3; sample++) {
    unsigned x, y;
    do {
      state = state * 1664525u + 1013904223u;
      x = state >> 24, y = state >> 16 & 255;
    } while (x * x + y * y - 30000 > 35000 && ++count < 100000);
    sum += x;
  }
  output[id] = sum;
  atomicAdd(&draws, count);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(&total, draws);
}
