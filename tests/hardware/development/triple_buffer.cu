// litmus: launch triple_buffer<<<2, 128>>>(float[128])
// One block renders frames into a triple buffer while another shows the newest until it sees the last.
#include <cuda/atomic>
__device__ float frames[3][128];
__device__ int stamps[3];
__device__ unsigned middle = 1;

__global__ void triple_buffer(float *screen) {
  __shared__ unsigned held;
  cuda::atomic_ref<unsigned, cuda::thread_scope_device> spare(middle);
  int t = threadIdx.x;
  unsigned mine = blockIdx.x * 2;
  if (blockIdx.x == 0) {
    for (int frame = 1; frame <= 6; frame++) {
      frames[mine][t] = __sinf(0.05f * t + frame) * __expf(-0.1f * frame);
      if (t == 0) stamps[mine] = frame;
      __syncthreads();
      if (t == 0) held = spare.exchange(mine | 4, cuda::memory_order_acq_rel) & 3;
      __syncthreads();
      mine = held;
    }
    return;
  }
  for (int shown = 0, tries = 0; shown < 6 && tries < 6; tries++) {
    if (t == 0) {
      for (int polls = 0; polls < 100000 && !(spare.load(cuda::memory_order_relaxed) & 4); polls++) {}
      held = spare.exchange(mine, cuda::memory_order_acq_rel) & 3;
    }
    __syncthreads();
    mine = held;
    screen[t] = frames[mine][t];
    shown = stamps[mine];
    __syncthreads();
  }
}
