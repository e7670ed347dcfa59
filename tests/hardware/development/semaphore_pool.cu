// litmus: launch semaphore_pool<<<6, 32>>>()
// Six blocks share two permits of a counting semaphore.
#include <cuda/atomic>

__device__ int taken;
__device__ int work[192];

__global__ void semaphore_pool() {
  cuda::atomic_ref<int, cuda::thread_scope_device> permits(taken);
  for (int round = 0; round < 2; round++) {
    if (threadIdx.x == 0) {
      for (int tries = 0; tries < 10000; tries++) {
        int seen = permits.load(cuda::memory_order_relaxed);
        if (seen < 2 && permits.compare_exchange_strong(seen, seen + 1, cuda::memory_order_acquire)) break;
      }
    }
    __syncthreads();
    work[blockIdx.x * 32 + threadIdx.x] += round;
    __syncthreads();
    if (threadIdx.x == 0) permits.fetch_sub(1, cuda::memory_order_release);
  }
}
