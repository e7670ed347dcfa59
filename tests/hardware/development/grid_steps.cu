// litmus: launch grid_steps<<<4, 128>>>()
// Power iteration: each step reduces a norm by a global atomic, across a barrier of release and acquire.
#include <cuda/atomic>

__device__ float norms[3 * 32], vector[512];
__device__ cuda::atomic<int, cuda::thread_scope_device> arrivals;

__global__ void grid_steps() {
  int id = blockIdx.x * 128 + threadIdx.x;
  float own = vector[id] + 1;
  for (int step = 0; step < 3; step++) {
    own *= 1 + id % 3;
    float square = own * own;
    for (int lanes = 16; lanes > 0; lanes /= 2) square += __shfl_down_sync(~0u, square, lanes);
    if (threadIdx.x % 32 == 0) atomicAdd(&norms[step * 32], square);
    __syncthreads();
    if (threadIdx.x == 0) {
      arrivals.fetch_add(1, cuda::memory_order_release);
      for (int polls = 0; arrivals.load(cuda::memory_order_acquire) < 4 * (step + 1) && polls < 100000; polls++) {}
    }
    __syncthreads();
    own *= rsqrtf(norms[step * 32]);
  }
  vector[id] = own;
}
