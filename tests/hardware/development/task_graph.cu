// litmus: launch task_graph<<<7, 64>>>()
// Each block waits until its inputs have counted down, works, and counts down its successor.
#include <cuda/atomic>

__device__ int done[7 * 32], values[7 * 64];

__global__ void task_graph() {
  using Counter = cuda::atomic_ref<int, cuda::thread_scope_device>;
  int t = threadIdx.x, node = 6 - blockIdx.x, value = t;
  if (node < 3) {
    if (t == 0)
      for (int polls = 0; Counter(done[node * 32]).load(cuda::memory_order_acquire) < 2 && polls < 100000; polls++) {}
    __syncthreads();
    value = values[(2 * node + 1) * 64 + t] * values[(2 * node + 2) * 64 + 63 - t];
  }
  values[node * 64 + t] = value;
  __syncthreads();
  if (t == 0 && node > 0) Counter(done[(node - 1) / 2 * 32]).fetch_add(1, cuda::memory_order_release);
}
