// litmus: launch ring_allreduce<<<4, 128>>>(u32[2048])
// Four blocks sum bfloat16 gradients round a ring, by a reduce-scatter and then an all-gather.
#include <cuda/atomic>
#include <cuda_bf16.h>

__device__ unsigned inbox[4][6][128];
__device__ cuda::atomic<int, cuda::thread_scope_device> delivered[4];

__global__ void ring_allreduce(unsigned *raw_gradients) {
  auto *gradients = reinterpret_cast<__nv_bfloat162 *>(raw_gradients);
  int t = threadIdx.x, rank = blockIdx.x, next = (rank + 1) % 4;
  __nv_bfloat162 *mine = gradients + rank * 512;
  __nv_bfloat162 carry = mine[rank * 128 + t];
  for (int step = 0; step < 6; step++) {
    reinterpret_cast<__nv_bfloat162 *>(inbox[next][step])[t] = carry;
    __syncthreads();
    if (t == 0) {
      delivered[next].store(step + 1, cuda::memory_order_release);
      for (int polls = 0; delivered[rank].load(cuda::memory_order_acquire) <= step && polls < 100000;)
        polls++;
    }
    __syncthreads();
    int at = (rank + 7 - step) % 4 * 128 + t;
    carry = reinterpret_cast<__nv_bfloat162 *>(inbox[rank][step])[t];
    if (step < 3) carry = __hadd2(carry, mine[at]);
    if (step >= 2) mine[at] = carry;
  }
}
