// litmus: launch range_minima<<<8, 256>>>(int[4096], int[8192])
// Each block builds a sparse table over 512 values level by level and answers range-minimum queries from it.
__global__ void range_minima(const int *values, int *answers) {
  __shared__ int table[9][512];
  int t = threadIdx.x;
  for (int i = t; i < 512; i += 256) {
    unsigned at = blockIdx.x * 512 + i;
    table[0][i] = values[at] + (at * 2654435761u >> 18);
  }
  __syncthreads();
  for (int level = 1; level < 9; level++) {
    int half = 1 << (level - 1);
    for (int i = t; i + 2 * half <= 512; i += 256)
      table[level][i] = min(table[level - 1][i], table[level - 1][i + half]);
    __syncthreads();
  }
  for (int q = t; q < 1024; q += 256) {
    unsigned query = blockIdx.x * 1024 + q, hash = query * 2246822519u;
    int first = hash >> 24, length = 1 + (hash >> 12 & 255), level = 31 - __clz(length);
    answers[query] = min(table[level][first], table[level][first + length - (1 << level)]);
  }
}
