// litmus: launch jacobi_residual<<<1, 128>>>(0.5f)
// Jacobi sweeps go on until a barrier finds every change below a tolerance.
__device__ float field[128];

__global__ void jacobi_residual(float tolerance) {
  __shared__ float cells[130];
  int t = threadIdx.x;
  float own = field[t] + (t % 16 == 0 ? 20 : 0), change;
  if (t < 2) cells[t * 129] = 0;
  int sweeps = 0;
  do {
    cells[t + 1] = own;
    __syncthreads();
    float next = 0.25f * (cells[t] + cells[t + 2]) + 0.5f * own;
    change = fabsf(next - own);
    own = next;
  } while (!__syncthreads_and(change < tolerance) && ++sweeps < 1000);
  field[t] = own;
}
