// litmus: launch shared_queue<<<1, 64>>>()
// A producer warp passes rows to a consumer warp through a ring with block-scope atomics.
#include <cuda/atomic>

__device__ int output[32];

__global__ void shared_queue() {
  __shared__ int ring[4][32], counts[2];
  cuda::atomic_ref<int, cuda::thread_scope_block> written(counts[0]), read(counts[1]);
  int lane = threadIdx.x % 32, sum = 0;
  if (threadIdx.x < 2) counts[threadIdx.x] = 0;
  __syncthreads();
  for (int i = 0; i < 16; i++) {
    int polls = 0;
    if (threadIdx.x < 32) {
      while (i - read.load(cuda::memory_order_acquire) >= 4 && polls < 100000) polls++;
      ring[i % 4][lane] = i * lane;
      __syncwarp();
      if (lane == 0) written.store(i + 1, cuda::memory_order_release);
    } else {
      while (written.load(cuda::memory_order_acquire) <= i && polls < 100000) polls++;
      sum += ring[i % 4][31 - lane];
      __syncwarp();
      if (lane == 0) read.store(i + 1, cuda::memory_order_release);
    }
  }
  if (threadIdx.x >= 32) output[lane] = sum;
}
