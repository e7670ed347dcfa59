// litmus: launch mp_release_acquire<<<2, 1>>>()
// Two blocks pass a message back and forth six times, by release stores and acquire loads.
#include <cuda/atomic>

__device__ int message;
__device__ int turn;

__global__ void mp_release_acquire() {
  cuda::atomic_ref<int, cuda::thread_scope_device> flag(turn);
  for (int mine = blockIdx.x; mine < 12; mine += 2) {
    int polls = 0;
    while (flag.load(cuda::memory_order_acquire) != mine && polls < 100000) polls++;
    message = message + 1;
    flag.store(mine + 1, cuda::memory_order_release);
  }
}
