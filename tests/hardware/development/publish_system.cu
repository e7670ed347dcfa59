// litmus: launch publish_system<<<1, 128>>>()
// Four warps write a batch, fence it for the host, and raise a flag, four times.
__device__ int batch[2048];
__device__ volatile int ready;

__global__ void publish_system() {
  for (int round = 0; round < 4; round++) {
    for (int i = 0; i < 4; i++) batch[(round * 4 + i) * 128 + threadIdx.x] = round;
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence_system();
      ready = round + 1;
    }
  }
}
