// litmus: launch semaphore_moments<<<6, 64>>>(double[384])
// Each block merges its moments into a global record that a binary semaphore guards.
#include <cuda/semaphore>

struct Moments { double sum, squares; long long count; };
__device__ Moments record;
__device__ cuda::binary_semaphore<cuda::thread_scope_device> gate(1);

__global__ void semaphore_moments(const double *in) {
  __shared__ double2 parts[2];
  int t = threadIdx.x;
  double sum = in[blockIdx.x * 64 + t] + 0.25 * t, squares = sum * sum;
  for (int d = 16; d; d /= 2) {
    sum += __shfl_down_sync(~0u, sum, d);
    squares += __shfl_down_sync(~0u, squares, d);
  }
  if (t % 32 == 0) parts[t / 32] = make_double2(sum, squares);
  __syncthreads();
  if (t != 0) return;
  bool held = false;
  for (int polls = 0; !held && polls < 100000; polls++) held = gate.try_acquire();
  if (!held) return;
  record.sum += parts[0].x + parts[1].x;
  record.squares += parts[0].y + parts[1].y;
  record.count += 64;
  gate.release();
}
