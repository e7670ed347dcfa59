// litmus: launch async_mbarrier<<<1, 96>>>()
// A loader warp's cp.async arrives on an mbarrier, and two consumer warps free the buffer by a named barrier.
__device__ __align__(16) float input[5 * 128];
__device__ float output[64];

__global__ void async_mbarrier() {
  __shared__ __align__(16) float buffer[128];
  __shared__ unsigned long long barrier;
  unsigned full = __cvta_generic_to_shared(&barrier), t = threadIdx.x;
  if (t == 0) asm volatile("mbarrier.init.shared.b64 [%0], 32;" ::"r"(full));
  __syncthreads();
  float sum = 0;
  for (int i = 0; i < 5; i++) {
    if (t >= 64) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.mbarrier.arrive.noinc.shared.b64 [%2];"
                   "bar.sync 1, 96;"
                   ::"r"((unsigned)__cvta_generic_to_shared(buffer + 4 * (t - 64))),
                   "l"(input + i * 128 + 4 * (t - 64)), "r"(full) : "memory");
    } else {
      int ready = 0;
      for (int polls = 0; !ready && polls < 10000; polls++)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(ready) : "r"(full), "r"(i & 1) : "memory");
      sum += buffer[t] * buffer[127 - t];
      asm volatile("bar.arrive 1, 96;" ::: "memory");
    }
  }
  if (t < 64) output[t] = sum;
}
