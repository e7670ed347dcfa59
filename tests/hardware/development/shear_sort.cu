// litmus: launch shear_sort<<<5, 256>>>(unsigned[1280])
// Sorts a 16 by 16 grid into snake order by ranking rows and columns in turn.
__global__ void shear_sort(unsigned *keys) {
  __shared__ unsigned grid[16][17];
  int x = threadIdx.x % 16, y = threadIdx.x / 16, id = blockIdx.x * 256 + threadIdx.x;
  grid[y][x] = keys[id] + (id + 1) * 2654435761u;
  __syncthreads();
  for (int phase = 0; phase < 9; phase++) {
    unsigned key = grid[y][x];
    int rank = 0;
    if (phase % 2 == 0)
      for (int k = 0; k < 16; k++) rank += grid[y][k] < key || (grid[y][k] == key && k < x);
    else
      for (int k = 0; k < 16; k++) rank += grid[k][x] < key || (grid[k][x] == key && k < y);
    __syncthreads();
    if (phase % 2 == 0) grid[y][y & 1 ? 15 - rank : rank] = key;
    else grid[rank][x] = key;
    __syncthreads();
  }
  keys[id] = grid[y][y & 1 ? 15 - x : x];
}
