// litmus: launch reference_counts<<<6, 64>>>()
// Warps drop references with release order, and the last of each object acquires and clears it.
#include <cuda/atomic>

__device__ int dropped[3 * 32], objects[3 * 32];

__global__ void reference_counts() {
  int lane = threadIdx.x % 32, seen = 0;
  for (int k = 0; k < 3; k++) {
    seen += objects[k * 32 + lane];
    int last = 0;
    __syncwarp();
    if (lane == 0) {
      cuda::atomic_ref<int, cuda::thread_scope_device> count(dropped[k * 32]);
      last = count.fetch_add(1, cuda::memory_order_acq_rel) == 11;
    }
    if (__shfl_sync(~0u, last, 0)) objects[k * 32 + lane] = seen;
  }
}
