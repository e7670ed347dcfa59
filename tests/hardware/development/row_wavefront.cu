// litmus: launch row_wavefront<<<1, 128>>>()
// Each warp fills a row of tiles, and starts a tile once the warp above has counted its own.
__device__ int output[128];

__global__ void row_wavefront() {
  __shared__ int edges[5][6][32];
  __shared__ volatile int progress[5];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, value = lane;
  if (threadIdx.x < 5) progress[threadIdx.x] = threadIdx.x == 0 ? 6 : 0;
  if (warp == 0)
    for (int tile = 0; tile < 6; tile++) edges[0][tile][lane] = tile;
  __syncthreads();
  for (int tile = 0; tile < 6; tile++) {
    for (int polls = 0; progress[warp] <= tile && polls < 100000; polls++) {}
    __threadfence_block();
    value += edges[warp][tile][lane];
    for (int step = 1; step < 8; step *= 2) value = max(value, __shfl_up_sync(~0u, value, step));
    edges[warp + 1][tile][lane] = value;
    __threadfence_block();
    __syncwarp();
    if (lane == 0) progress[warp + 1] = tile + 1;
  }
  output[threadIdx.x] = value;
}
