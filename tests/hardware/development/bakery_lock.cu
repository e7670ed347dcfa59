// litmus: launch bakery_lock<<<6, 1>>>()
// Six one-thread blocks take Lamport's bakery lock to append to a journal.
#include <cuda/atomic>
using Word = cuda::atomic_ref<int, cuda::thread_scope_device>;
__device__ int choosing[6], number[6], journal[6], length;

__global__ void bakery_lock() {
  int me = blockIdx.x, mine = 0;
  Word(choosing[me]).store(1, cuda::memory_order_relaxed);
  cuda::atomic_thread_fence(cuda::memory_order_seq_cst, cuda::thread_scope_device);
  for (int j = 0; j < 6; j++) mine = max(mine, Word(number[j]).load(cuda::memory_order_relaxed));
  Word(number[me]).store(++mine, cuda::memory_order_release);
  Word(choosing[me]).store(0, cuda::memory_order_release);
  cuda::atomic_thread_fence(cuda::memory_order_seq_cst, cuda::thread_scope_device);
  for (int j = 0; j < 6; j++) {
    if (j == me) continue;
    for (int polls = 0; polls < 100000 && Word(choosing[j]).load(cuda::memory_order_acquire); polls++) {}
    for (int polls = 0; polls < 100000; polls++) {
      int theirs = Word(number[j]).load(cuda::memory_order_acquire);
      if (theirs == 0 || theirs > mine || (theirs == mine && j > me)) break;
    }
  }
  journal[length++] = me;
  Word(number[me]).store(0, cuda::memory_order_release);
}
