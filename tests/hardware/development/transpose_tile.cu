// litmus: launch transpose_tile<<<1, 256>>>()
// A 32 by 32 transpose through a tile without padding, so columns conflict in one bank.
__device__ int input[1024];
__device__ int output[1024];

__global__ void transpose_tile() {
  __shared__ int tile[32][32];
  int x = threadIdx.x % 32, y = threadIdx.x / 32;
  for (int i = 0; i < 4; i++) tile[y + 8 * i][x] = input[(y + 8 * i) * 32 + x];
  __syncthreads();
  for (int i = 0; i < 4; i++) output[(y + 8 * i) * 32 + x] = tile[x][y + 8 * i];
}
