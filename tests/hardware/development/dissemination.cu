// litmus: launch dissemination<<<8, 1>>>()
// Eight blocks meet twice at a dissemination barrier.
__device__ volatile int flags[8 * 3 * 32];

__global__ void dissemination() {
  for (int use = 1; use <= 2; use++)
    for (int level = 0; level < 3; level++) {
      __threadfence();
      flags[((blockIdx.x + (1 << level)) % 8 * 3 + level) * 32] = use;
      int polls = 0;
      while (flags[(blockIdx.x * 3 + level) * 32] < use)
        if (++polls == 100000) break;
    }
}
