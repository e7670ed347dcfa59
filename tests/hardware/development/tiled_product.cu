// litmus: launch tiled_product<<<1, 256>>>()
// A 16 by 64 by 16 matrix product through shared tiles.
__device__ float a[1024], b[1024], c[256];

__global__ void tiled_product() {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x % 16, y = threadIdx.x / 16;
  float sum = 0;
  for (int tile = 0; tile < 4; tile++) {
    left[y][x] = a[y * 64 + tile * 16 + x];
    right[y][x] = b[(tile * 16 + y) * 16 + x];
    __syncthreads();
    for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[y * 16 + x] = sum;
}
