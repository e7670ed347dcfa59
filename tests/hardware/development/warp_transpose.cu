// litmus: launch warp_transpose<<<1, 128>>>()
// Each warp turns 8 by 32 items through its own padded tile, with only __syncwarp().
__device__ int data[2048];

__global__ void warp_transpose() {
  __shared__ int tiles[4][8 * 33];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, *tile = tiles[warp];
  for (int part = 0; part < 2; part++) {
    int *own = data + (part * 4 + warp) * 256;
    for (int k = 0; k < 8; k++) tile[k * 33 + lane] = own[k * 32 + lane];
    __syncwarp();
    for (int k = 0; k < 8; k++) own[k * 32 + lane] = tile[lane % 8 * 33 + k * 4 + lane / 8];
    __syncwarp();
  }
}
