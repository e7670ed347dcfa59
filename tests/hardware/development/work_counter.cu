// litmus: launch work_counter<<<8, 32>>>()
// Lane 0 of each warp claims eight rows from one counter, and its warp copies them.
__device__ int next_row;
__device__ int input[2048];
__device__ int output[2048];

__global__ void work_counter() {
  for (int i = 0; i < 8; i++) {
    int row = 0;
    if (threadIdx.x == 0) row = atomicAdd(&next_row, 1);
    row = __shfl_sync(~0u, row, 0);
    output[row * 32 + threadIdx.x] = input[row * 32 + threadIdx.x] + 1;
  }
}
