// litmus: launch blelloch_scan<<<1, 128>>>(256)
// A work-efficient exclusive scan of a length that the compiler does not know.
__device__ int data[256];

__global__ void blelloch_scan(int n) {
  __shared__ int cells[256];
  int t = threadIdx.x, offset = 1;
  cells[2 * t] = data[2 * t] + 1;
  cells[2 * t + 1] = data[2 * t + 1] + 1;
  for (int d = n >> 1; d > 0; d >>= 1) {
    __syncthreads();
    if (t < d) cells[offset * (2 * t + 2) - 1] += cells[offset * (2 * t + 1) - 1];
    offset *= 2;
  }
  if (t == 0) cells[n - 1] = 0;
  for (int d = 1; d < n; d *= 2) {
    offset >>= 1;
    __syncthreads();
    if (t < d) {
      int a = offset * (2 * t + 1) - 1, b = offset * (2 * t + 2) - 1, left = cells[a];
      cells[a] = cells[b];
      cells[b] += left;
    }
  }
  __syncthreads();
  data[2 * t] = cells[2 * t];
  data[2 * t + 1] = cells[2 * t + 1];
}
