// litmus: launch warp_sort<<<1, 64>>>()
// Each warp sorts 32 keys by shuffles, and the two runs are interleaved through shared memory.
__device__ int keys[64];

__global__ void warp_sort() {
  __shared__ int runs[64];
  int t = threadIdx.x, lane = t % 32, key = keys[t] + t * 41 % 64;
  for (int size = 2; size <= 32; size *= 2)
    for (int stride = size / 2; stride > 0; stride /= 2) {
      int other = __shfl_xor_sync(~0u, key, stride);
      key = ((lane & stride) == 0) == ((lane & size) == 0) ? min(key, other) : max(key, other);
    }
  runs[t] = key;
  __syncthreads();
  int rank = lane;
  for (int i = 0; i < 32; i++) rank += runs[(t & 32 ^ 32) + i] < key;
  keys[rank] = key;
}
