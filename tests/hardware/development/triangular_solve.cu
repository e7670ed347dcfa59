// litmus: launch triangular_solve<<<1, 64>>>()
// Forward substitution: one thread finishes each unknown, and the rest take it up after a barrier.
__device__ float matrix[24 * 64], right[64];

__global__ void triangular_solve() {
  __shared__ float solved[24];
  int t = threadIdx.x;
  float own = right[t] + t;
  for (int k = 0; k < 24; k++) {
    float entry = matrix[k * 64 + t] + 2;
    if (t == k) solved[k] = own /= entry;
    __syncthreads();
    if (t > k) own -= entry * solved[k];
  }
  right[t] = own;
}
