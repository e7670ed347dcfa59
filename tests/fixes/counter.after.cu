// litmus: launch count<<<2, 1>>>()
// litmus: forall (hits == 2 && bytes == 16)
#include <cuda/atomic>
__device__ int hits, bytes;

__global__ void count() {
  cuda::atomic_ref<int, cuda::thread_scope_device>(hits).fetch_add(1, cuda::memory_order_relaxed);
  cuda::atomic_ref<int, cuda::thread_scope_device>(bytes).fetch_add(8, cuda::memory_order_relaxed);
}
