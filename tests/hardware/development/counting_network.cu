// litmus: launch counting_network<<<24, 64>>>(int[256])
// Warp leaders draw unique tickets by passing through a bitonic network of atomic balancers.
#include <cuda/atomic>

__device__ unsigned balancers[3][4][32], exits[4][32];

__global__ void counting_network(int *owner) {
  using counter = cuda::atomic_ref<unsigned, cuda::thread_scope_device>;
  int warp = blockIdx.x * 2 + threadIdx.x / 32;
  if (threadIdx.x % 32) return;
  for (int draw = 0; draw < 3; draw++) {
    int wire = (warp + draw) % 4;
    for (int layer = 0; layer < 3; layer++) {
      int other = wire ^ (layer == 1 ? 3 : 1), top = min(wire, other);
      unsigned toggle = counter(balancers[layer][top][0]).fetch_xor(1, cuda::memory_order_relaxed);
      wire = toggle ? max(wire, other) : top;
    }
    owner[counter(exits[wire][0]).fetch_add(4, cuda::memory_order_relaxed) + wire] = warp;
  }
}
