// litmus: launch specialised_warps<<<1, 160>>>()
// One warp fills three stages and four consume them, with a full and an empty mbarrier for each.
__device__ int input[1280];
__device__ int output[128];

__device__ void arrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}

__device__ void wait(unsigned barrier, int parity) {
  int ready = 0;
  for (int polls = 0; !ready && polls < 10000; polls++)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(ready) : "r"(barrier), "r"(parity) : "memory");
}

__global__ void specialised_warps() {
  __shared__ int stages[3][128];
  __shared__ unsigned long long barriers[6];
  unsigned full = __cvta_generic_to_shared(barriers), empty = full + 24;
  int t = threadIdx.x, sum = 0;
  if (t < 6) asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(full + 8 * t), "r"(t < 3 ? 32 : 128));
  __syncthreads();
  for (int i = 0; i < 10; i++) {
    int stage = i % 3, parity = i / 3 % 2;
    if (t >= 128) {
      wait(empty + 8 * stage, parity ^ 1);
      for (int k = 0; k < 4; k++) stages[stage][k * 32 + t - 128] = input[i * 128 + k * 32 + t - 128];
      arrive(full + 8 * stage);
    } else {
      wait(full + 8 * stage, parity);
      sum = sum * 3 + stages[stage][t];
      arrive(empty + 8 * stage);
    }
  }
  if (t < 128) output[t] = sum;
}
