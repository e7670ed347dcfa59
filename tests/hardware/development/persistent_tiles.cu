// litmus: launch persistent_tiles<<<4, 128>>>()
// Blocks fetch tile numbers from a counter and share them through shared memory until none is left.
__device__ int next_tile;
__device__ float data[20 * 128];

__global__ void persistent_tiles() {
  __shared__ int tile;
  for (int turns = 0; turns < 100; turns++) {
    if (threadIdx.x == 0) tile = atomicAdd(&next_tile, 1);
    __syncthreads();
    int own = tile;
    __syncthreads();
    if (own >= 20) return;
    float value = data[own * 128 + threadIdx.x];
    data[own * 128 + threadIdx.x] = sqrtf(value * value + 2);
  }
}
