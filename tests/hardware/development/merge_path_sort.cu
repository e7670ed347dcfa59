// litmus: launch merge_path_sort<<<2, 128, 8192>>>(u64[1024])
// Blocks merge-sort 512 64-bit keys in dynamic shared memory, splitting each merge along diagonals.
__global__ void merge_path_sort(unsigned long long *keys) {
  extern __shared__ unsigned long long buffers[];
  unsigned long long *from = buffers, *to = buffers + 512;
  int t = threadIdx.x, base = blockIdx.x * 512;
  for (int i = t; i < 512; i += 128) from[i] = (keys[base + i] + base + i) * 0x9e3779b97f4a7c15ull;
  __syncthreads();
  for (int run = 1; run < 512; run *= 2) {
    int share = min(4, 2 * run);
    for (int first = t * 4; first < t * 4 + 4; first += share) {
      int diagonal = first & (2 * run - 1), low = max(0, diagonal - run), high = min(diagonal, run);
      const unsigned long long *a = from + first - diagonal, *b = a + run;
      while (low < high) {
        int middle = (low + high) / 2;
        if (a[middle] <= b[diagonal - 1 - middle]) low = middle + 1;
        else high = middle;
      }
      for (int k = 0, i = low, j = diagonal - low; k < share; k++)
        to[first + k] = j >= run || (i < run && a[i] <= b[j]) ? a[i++] : b[j++];
    }
    __syncthreads();
    unsigned long long *merged = to;
    to = from;
    from = merged;
  }
  for (int i = t; i < 512; i += 128) keys[base + i] = from[i];
}
