// litmus: launch count<<<2, 1>>>()
// litmus: forall (hits == 2 && bytes == 16)
#include <cuda/atomic>
__device__ int hits, bytes;

__global__ void count() {
  cuda::atomic_ref<int>(hits).fetch_add(1);
  cuda::atomic_ref<int>(bytes).fetch_add(8);
}
