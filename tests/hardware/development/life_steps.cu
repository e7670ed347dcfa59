// litmus: launch life_steps<<<1, dim3(16, 16)>>>()
// Six generations of Life on a torus in shared memory.
__device__ unsigned char board[256];

__global__ void life_steps() {
  __shared__ unsigned char cells[16][16];
  int x = threadIdx.x, y = threadIdx.y;
  cells[y][x] = board[y * 16 + x] ^ (x * 7 + y * y) % 3 == 0;
  __syncthreads();
  for (int step = 0; step < 6; step++) {
    int around = 0, own = cells[y][x];
    for (int dy = -1; dy <= 1; dy++)
      for (int dx = -1; dx <= 1; dx++) around += cells[(y + dy) & 15][(x + dx) & 15];
    __syncthreads();
    if (around == 3) cells[y][x] = 1;
    else if (around - own != 3) cells[y][x] = 0;
    __syncthreads();
  }
  board[y * 16 + x] = cells[y][x];
}
