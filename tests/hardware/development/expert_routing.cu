// litmus: launch expert_routing<<<2, 64>>>()
// Groups of eight lanes pick their two best experts by shuffles, and take a place with each.
__device__ float scores[256];
__device__ int loads[8], places[64];

__global__ void expert_routing() {
  int lane = threadIdx.x % 8;
  for (int part = 0; part < 2; part++) {
    int at = (blockIdx.x * 2 + part) * 64 + threadIdx.x;
    float score = scores[at] + at * 37 % 29;
    for (int pick = 0; pick < 2; pick++) {
      float best = score;
      int expert = lane;
      for (int step = 4; step > 0; step /= 2) {
        float other = __shfl_xor_sync(~0u, best, step);
        int theirs = __shfl_xor_sync(~0u, expert, step);
        if (other > best || (other == best && theirs < expert)) best = other, expert = theirs;
      }
      if (lane == expert) {
        places[at / 8 * 2 + pick] = atomicAdd(&loads[expert], 1);
        score = -1;
      }
    }
  }
}
