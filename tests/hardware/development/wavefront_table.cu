// litmus: launch wavefront_table<<<1, 32>>>(24)
// An edit distance, one anti-diagonal between barriers.
__device__ int result;

__global__ void wavefront_table(int n) {
  __shared__ int table[33][34];
  int t = threadIdx.x;
  table[0][t] = table[t][0] = t;
  __syncthreads();
  for (int diagonal = 2; diagonal <= 2 * n; diagonal++) {
    int row = t + 1, column = diagonal - row;
    if (row <= n && column >= 1 && column <= n) {
      int change = table[row - 1][column - 1] + (row * 5 % 4 != column * 3 % 4);
      table[row][column] = min(change, min(table[row - 1][column], table[row][column - 1]) + 1);
    }
    __syncthreads();
  }
  if (t == 0) result = table[n][n];
}
