// litmus: launch bulk_stages<<<1, 128>>>()
// One thread fetches tiles by bulk copy into two stages, and the block sums them.
__device__ __align__(128) int input[3072];
__device__ int output[128];

__device__ void fetch(unsigned barrier, int *to, const int *from) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 2048;"
               "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], 2048, [%0];"
               ::"r"(barrier), "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from) : "memory");
}

__global__ void bulk_stages() {
  __shared__ __align__(128) int tiles[2][512];
  __shared__ unsigned long long barriers[2];
  unsigned full = __cvta_generic_to_shared(barriers);
  int t = threadIdx.x, sum = 0;
  if (t == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; mbarrier.init.shared.b64 [%0+8], 1;"
                 "fence.proxy.async;" ::"r"(full) : "memory");
    for (int i = 0; i < 2; i++) fetch(full + 8 * i, tiles[i], input + 512 * i);
  }
  __syncthreads();
  for (int i = 0; i < 6; i++) {
    int ready = 0;
    for (int polls = 0; !ready && polls < 10000; polls++)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(ready) : "r"(full + i % 2 * 8), "r"(i / 2 % 2) : "memory");
    for (int k = 0; k < 4; k++) sum += tiles[i % 2][k * 128 + t];
    __syncthreads();
    if (t == 0 && i < 4) fetch(full + i % 2 * 8, tiles[i % 2], input + 512 * (i + 2));
  }
  output[t] = sum;
}
