// litmus: launch segmented_sum<<<2, 64>>>()
// Lanes sum runs of equal keys by shuffles, and the last of each run adds to a global.
__device__ int values[512];
__device__ int totals[128];

__global__ void segmented_sum() {
  int lane = threadIdx.x % 32;
  for (int i = 0; i < 4; i++) {
    int at = (blockIdx.x * 4 + i) * 64 + threadIdx.x, key = at / 5, sum = values[at] + 1;
    for (int step = 1; step < 32; step *= 2) {
      int other = __shfl_up_sync(~0u, sum, step), other_key = __shfl_up_sync(~0u, key, step);
      if (lane >= step && other_key == key) sum += other;
    }
    if (__shfl_down_sync(~0u, key, 1) != key || lane == 31) atomicAdd(&totals[key], sum);
  }
}
