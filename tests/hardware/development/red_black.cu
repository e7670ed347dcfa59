// litmus: launch red_black<<<1, dim3(16, 16)>>>(4)
// Red-black relaxation in place: half the threads work between each pair of barriers.
__device__ float grid[256];

__global__ void red_black(int sweeps) {
  __shared__ float cells[16][17];
  int x = threadIdx.x, y = threadIdx.y;
  cells[y][x] = grid[y * 16 + x] + (x == 0);
  bool inside = x > 0 && x < 15 && y > 0 && y < 15;
  for (int half = 0; half < 2 * sweeps; half++) {
    __syncthreads();
    if (inside && (x + y + half) % 2 == 0)
      cells[y][x] = 0.25f * (cells[y][x - 1] + cells[y][x + 1] + cells[y - 1][x] + cells[y + 1][x]);
  }
  grid[y * 16 + x] = cells[y][x];
}
