// litmus: launch knapsack_rows<<<1, 192>>>(12)
// A knapsack table, one item between barriers.
__device__ int weights[12], worths[12], best[192];

__global__ void knapsack_rows(int items) {
  __shared__ int rows[2][192];
  int t = threadIdx.x;
  rows[0][t] = 0;
  for (int i = 0; i < items; i++) {
    int weight = weights[i] + 3 + i * 5, worth = worths[i] + i + 2;
    __syncthreads();
    int value = rows[i & 1][t];
    if (t >= weight) value = max(value, rows[i & 1][t - weight] + worth);
    rows[1 - (i & 1)][t] = value;
  }
  best[t] = rows[items & 1][t];
}
