// litmus: launch bucket_locks<<<4, 64>>>()
// A chained hash table: lane 0 of each warp locks a bucket, and the warp adds a row to it.
__device__ int locks[4 * 32], lengths[4 * 32], rows[4 * 16 * 32];

__global__ void bucket_locks() {
  int lane = threadIdx.x % 32, warp = blockIdx.x * 2 + threadIdx.x / 32;
  for (int item = 0; item < 2; item++) {
    int bucket = (warp * 5 + item * 3) % 4, at = 0;
    if (lane == 0) {
      for (int polls = 0; atomicCAS(&locks[bucket * 32], 0, 1) && polls < 100000; polls++) {}
      __threadfence();
      at = lengths[bucket * 32]++;
    }
    at = __shfl_sync(~0u, at, 0);
    rows[(bucket * 16 + at) * 32 + lane] = warp;
    __threadfence();
    __syncwarp();
    if (lane == 0) atomicExch(&locks[bucket * 32], 0);
  }
}
