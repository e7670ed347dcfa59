// litmus: launch fix_up_tiles<<<6, 128>>>()
// Stream-K: two blocks of each three publish partial tiles, and the third waits for each and adds it.
#include <cuda/atomic>

__device__ float input[6 * 256], partial[6 * 256], output[2 * 256];
__device__ cuda::atomic<int, cuda::thread_scope_device> flags[6 * 32];

__global__ void fix_up_tiles() {
  int b = blockIdx.x, t = threadIdx.x;
  float low = input[b * 256 + t] * 3, high = input[b * 256 + 128 + t] * 3;
  if (b % 3 != 0) {
    partial[b * 256 + t] = low, partial[b * 256 + 128 + t] = high;
    __syncthreads();
    if (t == 0) flags[b * 32].store(1, cuda::memory_order_release);
    return;
  }
  for (int peer = b + 1; peer < b + 3; peer++) {
    if (t == 0)
      for (int polls = 0; !flags[peer * 32].load(cuda::memory_order_acquire) && polls < 100000; polls++) {}
    __syncthreads();
    low += partial[peer * 256 + t], high += partial[peer * 256 + 128 + t];
  }
  output[b / 3 * 256 + t] = low, output[b / 3 * 256 + 128 + t] = high;
}
