// litmus: launch versioned_updates<<<3, 32>>>()
// Optimistic transactions: a warp reads a row and its version, and commits only if that still stands.
__device__ int version, row[32];

__global__ void versioned_updates() {
  int lane = threadIdx.x;
  for (int commits = 0, tries = 0; commits < 2 && tries < 10000; tries++) {
    int seen = __shfl_sync(~0u, *(volatile int *)&version, 0), won = 0;
    if (seen % 2) continue;
    __threadfence();
    int value = row[lane] + row[31 - lane] + 1;
    if (lane == 0) won = atomicCAS(&version, seen, seen + 1) == seen;
    if (__shfl_sync(~0u, won, 0)) {
      row[lane] = value;
      __threadfence();
      __syncwarp();
      if (lane == 0) atomicExch(&version, seen + 2);
      commits++;
    }
  }
}
