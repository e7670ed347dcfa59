// litmus: launch bounded_queue<<<4, 1>>>()
// Two producers and two consumers share a queue whose slots carry sequence numbers.
#include <cuda/atomic>

using Atomic = cuda::atomic<unsigned, cuda::thread_scope_device>;
__device__ Atomic ends[64], turns[4];
__device__ int slots[4], output[4];

__global__ void bounded_queue() {
  int consumes = blockIdx.x % 2, sum = 0;
  for (int i = 0; i < 5; i++) {
    unsigned ticket = ends[consumes * 32].fetch_add(1, cuda::memory_order_relaxed);
    unsigned slot = ticket % 4, turn = ticket / 4 * 2 + consumes;
    for (int polls = 0; turns[slot].load(cuda::memory_order_acquire) != turn && polls < 100000; polls++) {}
    if (consumes) sum += slots[slot];
    else slots[slot] = ticket;
    turns[slot].store(turn + 1, cuda::memory_order_release);
  }
  output[blockIdx.x] = sum;
}
