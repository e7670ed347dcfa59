// litmus: launch area_table<<<1, 256>>>()
// A summed-area table of a 32 by 32 tile: warps scan its rows, and then threads walk down its columns.
__device__ int image[1024];

__global__ void area_table() {
  __shared__ int tile[32][33];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (int row = warp; row < 32; row += 8) {
    int sum = image[row * 32 + lane] + 1;
    for (int step = 1; step < 32; step *= 2) {
      int left = __shfl_up_sync(~0u, sum, step);
      if (lane >= step) sum += left;
    }
    tile[row][lane] = sum;
  }
  __syncthreads();
  if (warp == 0)
    for (int row = 1; row < 32; row++) tile[row][lane] += tile[row - 1][lane];
  __syncthreads();
  for (int row = warp; row < 32; row += 8) image[row * 32 + lane] = tile[row][lane];
}
