// litmus: launch split_k_turnstile<<<5, 128>>>()
// Blocks add their partial tiles to one result in order, each let in by a counter.
#include <cuda/atomic>

__device__ float parts[5 * 512], result[512];
__device__ int turn;

__global__ void split_k_turnstile() {
  cuda::atomic_ref<int, cuda::thread_scope_device> counter(turn);
  int t = threadIdx.x;
  float own[4];
  for (int k = 0; k < 4; k++) own[k] = parts[blockIdx.x * 512 + k * 128 + t] * 2;
  if (t == 0)
    for (int polls = 0; counter.load(cuda::memory_order_acquire) != blockIdx.x && polls < 100000; polls++) {}
  __syncthreads();
  for (int k = 0; k < 4; k++) result[k * 128 + t] += own[k];
  __syncthreads();
  if (t == 0) counter.fetch_add(1, cuda::memory_order_release);
}
