// litmus: launch mbarrier_cholesky<<<6, 512>>>(float[3072])
// Each warp owns a column of a Cholesky panel and announces it on its own mbarrier once it is final.
__global__ void mbarrier_cholesky(float *panels) {
  __shared__ float factor[16][32];
  __shared__ unsigned long long finished[16];
  int row = threadIdx.x % 32, column = threadIdx.x / 32, id = blockIdx.x * 512 + threadIdx.x;
  unsigned bars = __cvta_generic_to_shared(finished);
  if (row == 0) asm volatile("mbarrier.init.shared.b64 [%0], 32;" ::"r"(bars + 8 * column) : "memory");
  float a = panels[id] + (row == column ? 40.0f : 1.0f / (1 + row + column));
  __syncthreads();
  for (int k = 0; k < column; k++) {
    int ready = 0;
    for (int polls = 0; !ready && polls < 100000; polls++)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                   : "=r"(ready) : "r"(bars + 8 * k) : "memory");
    a -= factor[k][row] * factor[k][column];
  }
  float scale = rsqrtf(__shfl_sync(~0u, a, column));
  factor[column][row] = a = row < column ? 0.0f : a * scale;
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(bars + 8 * column) : "memory");
  panels[id] = a;
}
