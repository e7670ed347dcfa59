// litmus: launch coupled_list<<<1, 192>>>(int[32])
// Warp leaders insert keys into a sorted shared list, locking its nodes hand over hand.
#include <cuda/atomic>

struct Node { int key, next, lock; };
using Lock = cuda::atomic_ref<int, cuda::thread_scope_block>;

__device__ void lock(Node &node) {
  for (int polls = 0; Lock(node.lock).exchange(1, cuda::memory_order_acquire) && polls < 100000; polls++) {}
}
__device__ void unlock(Node &node) { Lock(node.lock).store(0, cuda::memory_order_release); }

__global__ void coupled_list(int *links) {
  __shared__ Node nodes[13];
  int t = threadIdx.x;
  if (t < 13) nodes[t] = {t * 37 % 29, 0, 0};
  __syncthreads();
  if (t % 32 == 0)
    for (int fresh = 1 + t / 32; fresh < 13; fresh += 6) {
      int at = 0, key = nodes[fresh].key;
      lock(nodes[0]);
      for (int next = nodes[0].next; next && nodes[next].key < key; next = nodes[at].next) {
        lock(nodes[next]);
        unlock(nodes[at]);
        at = next;
      }
      nodes[fresh].next = nodes[at].next;
      nodes[at].next = fresh;
      unlock(nodes[at]);
    }
  __syncthreads();
  if (t < 13) links[t] = nodes[t].next;
}
