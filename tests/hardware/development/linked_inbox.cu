// litmus: launch linked_inbox<<<9, 32>>>(int[32])
// Eight blocks append messages to a linked queue by swapping its tail, and a ninth follows the links.
#include <cuda/atomic>

__device__ cuda::atomic<int, cuda::thread_scope_device> tail, links[17];
__device__ int payload[17][32];

__global__ void linked_inbox(int *totals) {
  int lane = threadIdx.x;
  if (blockIdx.x > 0) {
    for (int m = 0; m < 2; m++) {
      int node = 2 * blockIdx.x - 1 + m;
      payload[node][lane] = node * lane + m;
      __syncwarp();
      if (lane == 0)
        links[tail.exchange(node, cuda::memory_order_acq_rel)].store(node, cuda::memory_order_release);
    }
    return;
  }
  int head = 0, sum = 0;
  for (int m = 0; m < 16; m++) {
    int next = 0;
    for (int polls = 0; !next && polls < 100000; polls++)
      next = links[head].load(cuda::memory_order_acquire);
    if (!next) break;
    sum += payload[next][lane];
    head = next;
  }
  totals[lane] = sum;
}
