// litmus: launch bulk_relay<<<2, 64>>>()
// A tile comes in by bulk copy, is changed in place, and leaves by bulk copy, three times.
__device__ __align__(128) int input[1536], output[1536];

__global__ void bulk_relay() {
  __shared__ __align__(128) int tile[256];
  __shared__ unsigned long long barrier;
  unsigned full = __cvta_generic_to_shared(&barrier), at = __cvta_generic_to_shared(tile);
  int t = threadIdx.x;
  if (t == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async.shared::cta;" ::"r"(full) : "memory");
  __syncthreads();
  for (int i = 0; i < 3; i++) {
    int first = (blockIdx.x * 3 + i) * 256, ready = 0;
    if (t == 0)
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 1024;"
                   "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], 1024, [%0];"
                   ::"r"(full), "r"(at), "l"(input + first) : "memory");
    for (int polls = 0; !ready && polls < 10000; polls++)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(ready) : "r"(full), "r"(i & 1) : "memory");
    for (int k = 0; k < 4; k++) tile[k * 64 + t] = tile[k * 64 + t] * 3 + i;
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (t == 0)
      asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024;"
                   "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
                   ::"l"(output + first), "r"(at) : "memory");
  }
}
