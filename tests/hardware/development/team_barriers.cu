// litmus: launch team_barriers<<<1, 256>>>()
// Two teams of four warps iterate apart, each with an mbarrier of its own, and meet at the end.
__device__ int output[256];

__global__ void team_barriers() {
  __shared__ unsigned long long barriers[2];
  __shared__ int cells[2][256];
  int t = threadIdx.x, team = t / 128, value = t;
  unsigned own = __cvta_generic_to_shared(&barriers[team]);
  if (t % 128 == 0) asm volatile("mbarrier.init.shared.b64 [%0], 4;" ::"r"(own));
  __syncthreads();
  for (int step = 0; step < 5 + 3 * team; step++) {
    cells[step & 1][t] = value;
    __syncwarp();
    if (t % 32 == 0) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(own) : "memory");
    int ready = 0;
    for (int polls = 0; !ready && polls < 10000; polls++)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(ready) : "r"(own), "r"(step & 1) : "memory");
    value = min(value, cells[step & 1][t ^ (32 << step % 2)]) + 1;
  }
  __syncthreads();
  output[t] = value;
}
