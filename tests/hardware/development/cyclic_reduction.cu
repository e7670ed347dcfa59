// litmus: launch cyclic_reduction<<<1, 64>>>()
// Parallel cyclic reduction of a tridiagonal system in shared memory.
__device__ float right[64];

__global__ void cyclic_reduction() {
  __shared__ float a[64], b[64], c[64], d[64];
  int t = threadIdx.x;
  a[t] = t ? -1 : 0, b[t] = 2.5f, c[t] = t < 63 ? -1 : 0, d[t] = right[t] + 1;
  __syncthreads();
  for (int stride = 1; stride < 64; stride *= 2) {
    int low = max(t - stride, 0), high = min(t + stride, 63);
    float up = __fdividef(a[t], b[low]), down = __fdividef(c[t], b[high]);
    float na = -a[low] * up, nc = -c[high] * down;
    float nb = b[t] - c[low] * up - a[high] * down, nd = d[t] - d[low] * up - d[high] * down;
    __syncthreads();
    a[t] = na, b[t] = nb, c[t] = nc, d[t] = nd;
    __syncthreads();
  }
  right[t] = d[t] / b[t];
}
