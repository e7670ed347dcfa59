// litmus: launch pipeline_api<<<1, 128>>>()
// Tiles come in by cuda::memcpy_async on a cuda::barrier.
#include <cuda/barrier>

__device__ __align__(128) int input[2048];
__device__ int output[128];

__global__ void pipeline_api() {
  __shared__ __align__(128) int tile[512];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  int t = threadIdx.x, sum = 0;
  if (t == 0) init(&barrier, 128);
  __syncthreads();
  for (int i = 0; i < 4; i++) {
    cuda::memcpy_async(tile + 4 * t, input + i * 512 + 4 * t, cuda::aligned_size_t<4>(16), barrier);
    barrier.arrive_and_wait();
    for (int k = 0; k < 4; k++) sum += tile[k * 128 + t];
    barrier.arrive_and_wait();
  }
  output[t] = sum;
}
