// litmus: launch sparse_transpose<<<1, 1024>>>(float[4096], int[1024], int[4096], float[4096])
// One block turns a sparse matrix from rows to columns by counting, scanning and scattering entries.
__global__ void sparse_transpose(const float *values, int *starts, int *rows, float *moved) {
  __shared__ int cursor[1024], totals[32];
  int t = threadIdx.x, lane = t % 32, length = 1 + t * 7 % 4;
  auto column = [&](int k) { return ((t * 2654435761u >> 22) + k * 97) % 1024; };
  cursor[t] = 0;
  __syncthreads();
  for (int k = 0; k < length; k++) atomicAdd(&cursor[column(k)], 1);
  __syncthreads();
  int count = cursor[t], sum = count;
  for (int d = 1; d < 32; d *= 2) {
    int below = __shfl_up_sync(~0u, sum, d);
    if (lane >= d) sum += below;
  }
  if (lane == 31) totals[t / 32] = sum;
  __syncthreads();
  starts[t] = cursor[t] = sum - count + __reduce_add_sync(~0u, lane < t / 32 ? totals[lane] : 0);
  __syncthreads();
  for (int k = 0; k < length; k++) {
    int slot = atomicAdd(&cursor[column(k)], 1);
    rows[slot] = t;
    moved[slot] = values[k * 1024 + t];
  }
}
