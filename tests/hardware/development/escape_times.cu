// litmus: launch escape_times<<<2, 64>>>(24)
// Lanes iterate until they escape, and each warp reports its slowest.
__device__ int times[128], slowest;

__global__ void escape_times(int limit) {
  int id = blockIdx.x * 64 + threadIdx.x, turns = 0;
  float cx = -2 + id % 32 * 0.08f, cy = id / 32 * 0.25f, x = 0, y = 0;
  while (x * x + y * y < 4 && turns < limit) {
    float next = x * x - y * y + cx;
    y = 2 * x * y + cy;
    x = next;
    turns++;
  }
  times[id] = turns;
  turns = __reduce_max_sync(~0u, turns);
  if (threadIdx.x % 32 == 0) atomicMax(&slowest, turns);
}
