// litmus: launch warp_scan_rows<<<2, 128>>>(int[1024], int[1024])
// A block scan of four items a thread: serial, then by shuffles, then across warps.
__global__ void warp_scan_rows(const int *input, int *output) {
  __shared__ int totals[4];
  int t = threadIdx.x, lane = t & 31, first = (blockIdx.x * 128 + t) * 4, items[4], sum = 0;
  for (int i = 0; i < 4; i++) items[i] = sum += input[first + i] + 1;
  int scanned = sum;
  for (int step = 1; step < 32; step *= 2) {
    int lower = __shfl_up_sync(~0u, scanned, step);
    if (lane >= step) scanned += lower;
  }
  if (lane == 31) totals[t >> 5] = scanned;
  __syncthreads();
  for (int w = 0; w < t >> 5; w++) scanned += totals[w];
  for (int i = 0; i < 4; i++) output[first + i] = items[i] + scanned - sum;
}
