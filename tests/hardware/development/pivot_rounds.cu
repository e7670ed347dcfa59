// litmus: launch pivot_rounds<<<1, 64>>>()
// Elimination with pivoting: each round finds the row with the greatest entry, and the rest subtract it.
__device__ float matrix[64 * 6];

__global__ void pivot_rounds() {
  __shared__ unsigned best[2];
  __shared__ float pivot[6];
  int t = threadIdx.x;
  float row[6];
  bool used = false;
  for (int k = 0; k < 6; k++) row[k] = matrix[k * 64 + t] + (t * (k + 3) + k) % 17 + 1;
  for (int k = 0; k < 6; k++) {
    unsigned key = used ? 0 : (__float_as_uint(fabsf(row[k])) & ~63u) | t;
    for (int step = 16; step > 0; step /= 2) key = max(key, __shfl_xor_sync(~0u, key, step));
    if (t % 32 == 0) best[t / 32] = key;
    __syncthreads();
    if (t == (max(best[0], best[1]) & 63)) {
      for (int j = k; j < 6; j++) pivot[j] = row[j];
      used = true;
    }
    __syncthreads();
    if (!used)
      for (int j = 5; j >= k; j--) row[j] = row[j] * pivot[k] - row[k] * pivot[j];
  }
  for (int k = 0; k < 6; k++) matrix[k * 64 + t] = row[k];
}
