// litmus: launch sinkhorn_scaling<<<16, 256>>>(float[128], float[128])
// Rows and columns of a transport kernel are rescaled in turn, with a grid barrier between the halves.
#include <cuda/atomic>

__device__ cuda::atomic<unsigned, cuda::thread_scope_device> arrived;

__global__ void sinkhorn_scaling(float *u, float *v) {
  int lane = threadIdx.x % 32, row = blockIdx.x * 8 + threadIdx.x / 32;
  float weight[4];
  for (int k = 0; k < 4; k++) weight[k] = __expf(-0.05f * abs(row - lane - 32 * k));
  for (int half = 0; half < 6; half++) {
    float *from = half & 1 ? u : v, *to = half & 1 ? v : u, sum = 0;
    for (int k = 0; k < 4; k++) sum += weight[k] * (half ? from[lane + 32 * k] : 1.0f);
    for (int d = 16; d; d /= 2) sum += __shfl_xor_sync(~0u, sum, d);
    if (lane == 0) to[row] = 1.0f / sum;
    if (half == 5) break;
    __syncthreads();
    if (threadIdx.x == 0) {
      arrived.fetch_add(1, cuda::memory_order_release);
      for (int polls = 0; polls < 100000; polls++)
        if (arrived.load(cuda::memory_order_acquire) >= (half + 1) * gridDim.x) break;
    }
    __syncthreads();
  }
}
