// litmus: launch tournament_barrier<<<16, 64>>>(2)
// Blocks mix values between rounds of a tournament barrier, whose champion releases everyone.
#include <cuda/atomic>

using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
__device__ int reached[16 * 32], released;
__device__ float cells[2][1024];

__device__ __noinline__ void await(int &word, int epoch) {
  for (int polls = 0; Flag(word).load(cuda::memory_order_acquire) < epoch && polls < 100000; polls++) {}
}

__global__ void tournament_barrier(int rounds) {
  int b = blockIdx.x, i = b * 64 + threadIdx.x;
  float value = i;
  for (int epoch = 1; epoch <= rounds; epoch++) {
    cells[epoch & 1][i] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
      for (int gap = 1; gap < 16 && !(b & gap); gap *= 2) await(reached[(b + gap) * 32], epoch);
      Flag(b ? reached[b * 32] : released).store(epoch, cuda::memory_order_release);
      if (b) await(released, epoch);
    }
    __syncthreads();
    value = 0.5f * (value + cells[epoch & 1][1023 - i]);
  }
  cells[(rounds + 1) & 1][i] = value;
}
