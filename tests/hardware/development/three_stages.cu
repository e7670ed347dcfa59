// litmus: launch three_stages<<<1, 96>>>()
// Three warps form a pipeline, and each pair of neighbours hands over by named barriers.
__device__ float input[192], output[192];

__device__ void sync(int id) { asm volatile("bar.sync %0, 64;" ::"r"(id) : "memory"); }
__device__ void arrive(int id) { asm volatile("bar.arrive %0, 64;" ::"r"(id) : "memory"); }

__global__ void three_stages() {
  __shared__ float between[2][32];
  int lane = threadIdx.x % 32, stage = threadIdx.x / 32;
  for (int i = 0; i < 6; i++) {
    float value;
    if (stage == 0) {
      value = input[i * 32 + lane];
    } else {
      sync(2 * stage - 1);
      value = between[stage - 1][lane ^ 1];
      if (i < 5) arrive(2 * stage);
    }
    for (int step = 1; step < 16; step *= 2) value += __shfl_xor_sync(~0u, value, step);
    if (stage == 2) {
      output[i * 32 + lane] = value;
    } else {
      if (i > 0) sync(2 * stage + 2);
      between[stage][lane] = value;
      arrive(2 * stage + 1);
    }
  }
}
