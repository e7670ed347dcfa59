// litmus: launch sparse_row_runs<<<32, 512>>>(double[16384], double[2048], double[2048], 11)
// Warps multiply coordinate-format entries by a vector and add each row's run by a segmented scan.
__global__ void sparse_row_runs(const double *values, const double *x, double *y, int per_row) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
  int row = i / per_row, column = (row + i % per_row * 173) % 2048;
  double sum = (values[i] + 1) * (__ldg(x + column) + 0.5);
  for (int d = 1; d < 32; d *= 2) {
    double other = __shfl_up_sync(~0u, sum, d);
    int other_row = __shfl_up_sync(~0u, row, d);
    if (lane >= d && other_row == row) sum += other;
  }
  int next_row = __shfl_down_sync(~0u, row, 1);
  if (lane == 31 || next_row != row) atomicAdd(&y[row], sum);
}
