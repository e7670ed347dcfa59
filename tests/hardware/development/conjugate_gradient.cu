// litmus: launch conjugate_gradient<<<1, 256>>>(double[256], 6)
// One block takes conjugate-gradient steps in double precision on a five-point Laplacian.
__device__ __noinline__ double block_dot(double a, double b) {
  __shared__ double parts[8];
  double sum = a * b;
  for (int d = 16; d; d /= 2) sum += __shfl_xor_sync(~0u, sum, d);
  __syncthreads();
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (int w = 0; w < 8; w++) sum += parts[w];
  return sum;
}

__global__ void conjugate_gradient(double *solution, int steps) {
  __shared__ double p[256];
  int t = threadIdx.x;
  double x = 0, r = solution[t] + 1 + t % 5, direction = r, rr = block_dot(r, r);
  for (int s = 0; s < steps; s++) {
    p[t] = direction;
    __syncthreads();
    double q = 4 * direction - (t % 16 ? p[t - 1] : 0) - (t % 16 < 15 ? p[t + 1] : 0);
    q -= (t >= 16 ? p[t - 16] : 0) + (t < 240 ? p[t + 16] : 0);
    double alpha = rr / block_dot(direction, q);
    x += alpha * direction;
    r -= alpha * q;
    double next = block_dot(r, r);
    direction = r + next / rr * direction;
    rr = next;
  }
  solution[t] = x;
}
