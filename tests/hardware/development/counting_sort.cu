// litmus: launch counting_sort<<<1, 256>>>()
// Keys are counted, the counts scanned by one warp, and the keys placed by their tickets.
__device__ int keys[512], sorted[512];

__global__ void counting_sort() {
  __shared__ int starts[32];
  int t = threadIdx.x, key[2], ticket[2];
  if (t < 32) starts[t] = 0;
  __syncthreads();
  for (int i = 0; i < 2; i++) {
    key[i] = (keys[i * 256 + t] + t * t / 3 + i) & 31;
    ticket[i] = atomicAdd(&starts[key[i]], 1);
  }
  __syncthreads();
  if (t < 32) {
    int own = starts[t], sum = own;
    for (int step = 1; step < 32; step *= 2) {
      int lower = __shfl_up_sync(~0u, sum, step);
      if (t >= step) sum += lower;
    }
    starts[t] = sum - own;
  }
  __syncthreads();
  for (int i = 0; i < 2; i++) sorted[starts[key[i]] + ticket[i]] = key[i];
}
