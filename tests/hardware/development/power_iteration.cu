// litmus: launch power_iteration<<<132, 64>>>(3)
// A whole-card grid applies a banded matrix and normalises, with a grid barrier in every step.
#include <cuda/atomic>

__device__ float vectors[2][8448], norms[8];
__device__ cuda::atomic<unsigned, cuda::thread_scope_device> arrivals;

__global__ void power_iteration(int steps) {
  int n = gridDim.x * 64, i = blockIdx.x * 64 + threadIdx.x;
  float x = 1 + i % 7;
  for (int s = 0; s < steps; s++) {
    float *v = vectors[s & 1], square = x * x;
    v[i] = x;
    for (int d = 16; d; d /= 2) square += __shfl_xor_sync(~0u, square, d);
    if (threadIdx.x % 32 == 0) atomicAdd(&norms[s], square);
    __syncthreads();
    if (threadIdx.x == 0) {
      arrivals.fetch_add(1, cuda::memory_order_release);
      unsigned goal = (s + 1) * gridDim.x;
      for (int polls = 0; arrivals.load(cuda::memory_order_acquire) < goal && polls < 100000; polls++) {}
    }
    __syncthreads();
    x = (3 * x - v[(i + 96) % n] - v[(i + n - 96) % n]) * rsqrtf(norms[s]);
  }
  vectors[steps & 1][i] = x;
}
