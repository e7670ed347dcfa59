// litmus: launch odd_even_sort<<<1, 32>>>()
// Odd-even transposition of 64 keys, until a barrier's vote finds no exchange.
__device__ int keys[64];

__global__ void odd_even_sort() {
  __shared__ int cells[65];
  int t = threadIdx.x, moved;
  for (int i = t; i < 64; i += 32) cells[i] = keys[i] + i * 29 % 64;
  __syncthreads();
  do {
    moved = 0;
    for (int phase = 0; phase < 2; phase++) {
      int at = 2 * t + phase;
      if (at < 63 && cells[at] > cells[at + 1]) {
        int high = cells[at];
        cells[at] = cells[at + 1];
        cells[at + 1] = high;
        moved = 1;
      }
      __syncthreads();
    }
  } while (__syncthreads_or(moved));
  for (int i = t; i < 64; i += 32) keys[i] = cells[i];
}
