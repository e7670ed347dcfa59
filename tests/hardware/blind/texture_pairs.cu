// litmus: launch texture_pairs<<<20, 384>>>(unsigned[46080], int[40])
// Shared atomics count the grey-level co-occurrence matrix of a 48 by 48 patch, then its contrast and energy.
__global__ void texture_pairs(const unsigned *patches, int *features) {
  __shared__ int grey[48][48], pairs[16][16], totals[2];
  int t = threadIdx.x, x = t % 48;
  if (t < 256) pairs[t / 16][t % 16] = 0;
  if (t < 2) totals[t] = 0;
  for (int y = t / 48; y < 48; y += 8) {
    unsigned at = blockIdx.x * 2304 + y * 48 + x;
    grey[y][x] = (patches[at] + x / 5 + y / 3 + (at * 2654435761u >> 30)) & 15;
  }
  __syncthreads();
  for (int y = t / 48; y < 48; y += 8) {
    int here = grey[y][x];
    if (x < 47) atomicAdd(&pairs[here][grey[y][x + 1]], 1);
    if (y < 47) atomicAdd(&pairs[here][grey[y + 1][x]], 1);
  }
  __syncthreads();
  if (t < 256) {
    int count = pairs[t / 16][t % 16], gap = t / 16 - t % 16;
    if (count) {
      atomicAdd(&totals[0], count * gap * gap);
      atomicAdd(&totals[1], count * count);
    }
  }
  __syncthreads();
  if (t < 2) features[blockIdx.x * 2 + t] = totals[t];
}
