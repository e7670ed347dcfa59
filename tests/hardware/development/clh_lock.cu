// litmus: launch clh_lock<<<3, 32>>>()
// A CLH lock: a block swaps its node into the tail, spins on the node before it, and updates a row.
#include <cuda/atomic>

using Word = cuda::atomic<int, cuda::thread_scope_device>;
__device__ Word tail, held[4 * 32];
__device__ int row[32];

__global__ void clh_lock() {
  int node = (blockIdx.x + 1) * 32, before = 0;
  for (int round = 0; round < 3; round++) {
    if (threadIdx.x == 0) {
      held[node].store(1, cuda::memory_order_relaxed);
      before = tail.exchange(node, cuda::memory_order_acq_rel);
      for (int polls = 0; held[before].load(cuda::memory_order_acquire) && polls < 100000; polls++) {}
    }
    __syncthreads();
    row[threadIdx.x] = row[threadIdx.x] * 2 + 1;
    __syncthreads();
    if (threadIdx.x == 0) held[node].store(0, cuda::memory_order_release);
    node = before;
  }
}
