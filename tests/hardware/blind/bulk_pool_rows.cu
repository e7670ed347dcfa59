// litmus: launch bulk_pool_rows<<<100, 128>>>(float[102400])
// Pairs of image rows arrive by double-buffered bulk copies on mbarriers and are max-pooled two by two.
__device__ __align__(128) float maps[100][8][512];

__device__ void fetch(void *to, const float *from, unsigned bar) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 2048;" ::"r"(bar) : "memory");
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 2048, [%2];"
               ::"r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "r"(bar) : "memory");
}

__global__ void bulk_pool_rows(float *pooled) {
  __shared__ __align__(128) float2 rows[2][256];
  __shared__ unsigned long long full[2];
  unsigned bars = __cvta_generic_to_shared(full);
  int t = threadIdx.x;
  if (t == 0)
    for (int s = 0; s < 2; s++) {
      asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(bars + 8 * s) : "memory");
      fetch(rows[s], maps[blockIdx.x][s], bars + 8 * s);
    }
  __syncthreads();
  for (int pair = 0; pair < 8; pair++) {
    int s = pair % 2, ready = 0;
    for (int polls = 0; !ready && polls < 100000; polls++)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(ready) : "r"(bars + 8 * s), "r"(pair / 2 % 2) : "memory");
    float2 upper = rows[s][t], lower = rows[s][128 + t];
    pooled[(blockIdx.x * 8 + pair) * 128 + t] = fmaxf(fmaxf(upper.x, upper.y), fmaxf(lower.x, lower.y));
    __syncthreads();
    if (t == 0 && pair < 6) fetch(rows[s], maps[blockIdx.x][pair + 2], bars + 8 * s);
  }
}
