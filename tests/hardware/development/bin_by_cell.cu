// litmus: launch bin_by_cell<<<2, 128>>>(300, 7)
// Particles find their cell by a division whose divisor is an argument, and take a place in it.
__device__ int positions[512], members[2 * 64 * 16];

__global__ void bin_by_cell(int length, int width) {
  __shared__ int sizes[64];
  if (threadIdx.x < 64) sizes[threadIdx.x] = 0;
  __syncthreads();
  for (int k = 0; k < 2; k++) {
    int id = (blockIdx.x * 2 + k) * 128 + threadIdx.x, cell = (positions[id] + id * 47) % length / width;
    int place = atomicAdd(&sizes[cell], 1);
    if (place < 16) members[(blockIdx.x * 64 + cell) * 16 + place] = id;
  }
}
