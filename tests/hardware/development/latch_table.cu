// litmus: launch latch_table<<<1, 256>>>(float[1024])
// Two warps build a window table and count down a latch, while the others load samples and then use it.
#include <cuda/latch>
#include <new>

using Latch = cuda::latch<cuda::thread_scope_block>;

__global__ void latch_table(float *samples) {
  __shared__ float window[256];
  __shared__ __align__(16) char room[sizeof(Latch)];
  Latch *built = reinterpret_cast<Latch *>(room);
  int t = threadIdx.x;
  if (t == 0) new (built) Latch(64);
  __syncthreads();
  if (t < 64) {
    for (int i = t; i < 256; i += 64) window[i] = 0.54f - 0.46f * cospif(2.0f * i / 255);
    built->count_down();
    return;
  }
  float held[4];
  for (int k = 0; k < 4; k++) held[k] = samples[k * 192 + t - 64];
  for (int polls = 0; !built->try_wait() && polls < 100000; polls++) {}
  for (int k = 0; k < 4; k++) {
    int i = k * 192 + t - 64;
    samples[i] = held[k] * window[i % 256];
  }
}
