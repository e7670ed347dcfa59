// litmus: launch carried_scan<<<1, 64>>>(int[400], 400)
// A running maximum over a long row, a tile at a time, with a carry in shared memory.
__global__ void carried_scan(int *data, int n) {
  __shared__ int tops[2], carry;
  int t = threadIdx.x;
  if (t == 0) carry = 0;
  for (int base = 0; base < n; base += 64) {
    int value = base + t < n ? data[base + t] + (base + t) * 19 % 101 : 0;
    for (int step = 1; step < 32; step *= 2) value = max(value, __shfl_up_sync(~0u, value, step));
    if (t % 32 == 31) tops[t / 32] = value;
    __syncthreads();
    value = max(value, t < 32 ? carry : max(carry, tops[0]));
    if (base + t < n) data[base + t] = value;
    __syncthreads();
    if (t == 63) carry = value;
  }
}
