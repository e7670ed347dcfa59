// litmus: launch barrier_waves<<<3, 256>>>(float[768], 14)
// A string vibrates in shared memory, with the energy tallied between a cuda::barrier's arrive and wait.
#include <cuda/barrier>
#include <cuda/ptx>

__global__ void barrier_waves(float *out, int steps) {
  __shared__ float height[2][256];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> bar;
  int t = threadIdx.x;
  if (t == 0) init(&bar, 256);
  __syncthreads();
  uint64_t *handle = cuda::device::barrier_native_handle(bar);
  float now = __sinf(t * 0.05f * (blockIdx.x + 1)), before = now, energy = 0;
  for (int s = 0; s < steps; s++) {
    float *row = height[s & 1];
    row[t] = now;
    (void)bar.arrive();
    energy += sqrtf((now - before) * (now - before) + now * now + 1e-3f);
    for (int polls = 0; !cuda::ptx::mbarrier_try_wait_parity(handle, s & 1) && polls < 100000; polls++) {}
    float next = 2 * now - before + 0.4f * (row[max(t - 1, 0)] - 2 * now + row[min(t + 1, 255)]);
    before = now;
    now = next;
  }
  out[blockIdx.x * 256 + t] = energy;
}
