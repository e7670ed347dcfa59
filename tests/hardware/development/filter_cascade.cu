// litmus: launch filter_cascade<<<3, 160>>>(float[1152], float[1152])
// Five warps form a cascade of low-pass filters, handing samples on through full and empty mbarriers.
__device__ void arrive(unsigned long long *bar) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"((unsigned)__cvta_generic_to_shared(bar))
               : "memory");
}
__device__ void await(unsigned long long *bar, int parity) {
  for (int polls = 0, done = 0; !done && polls < 100000; polls++)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"((unsigned)__cvta_generic_to_shared(bar)), "r"(parity) : "memory");
}

__global__ void filter_cascade(const float *in, float *out) {
  __shared__ unsigned long long bars[8];
  __shared__ float link[4][32];
  unsigned long long *full = bars, *empty = bars + 4;
  int t = threadIdx.x, stage = t / 32, lane = t % 32;
  if (t < 8) asm volatile("mbarrier.init.shared.b64 [%0], 32;"
                          ::"r"((unsigned)__cvta_generic_to_shared(bars + t)) : "memory");
  __syncthreads();
  float y = 0, x;
  for (int n = 0; n < 12; n++) {
    int at = (blockIdx.x * 12 + n) * 32 + lane;
    if (stage == 0) {
      x = in[at];
    } else {
      await(full + stage - 1, n & 1);
      x = link[stage - 1][lane];
      arrive(empty + stage - 1);
    }
    y += (x - y) * (0.2f + 0.1f * stage);
    if (stage == 4) {
      out[at] = y;
    } else {
      if (n > 0) await(empty + stage, ~n & 1);
      link[stage][lane] = y;
      arrive(full + stage);
    }
  }
}
