// litmus: launch windowed_select<<<48, 128>>>(u32[6144], u32[6144])
// Blocks keep chosen keys in order, finding their offsets by a look-back over 32 tiles at a time.
#include <cuda/atomic>

__device__ cuda::atomic<unsigned long long, cuda::thread_scope_device> status[48];

__global__ void windowed_select(const unsigned *in, unsigned *out) {
  __shared__ unsigned counts[4], base;
  int t = threadIdx.x, lane = t % 32, b = blockIdx.x;
  unsigned key = (in[b * 128 + t] + b * 128 + t) * 2654435761u;
  bool keep = key % 5 < 2;
  unsigned votes = __ballot_sync(~0u, keep);
  if (lane == 0) counts[t / 32] = __popc(votes);
  __syncthreads();
  if (t < 32) {
    unsigned own = counts[0] + counts[1] + counts[2] + counts[3], before = 0;
    if (lane == 0) status[b].store(1ull << 32 | own, cuda::memory_order_relaxed);
    for (int tile = b - 1 - lane;; tile -= 32) {
      unsigned long long seen = tile < 0 ? 2ull << 32 : 0;
      for (int polls = 0; !seen && polls < 100000; polls++)
        seen = status[tile].load(cuda::memory_order_relaxed);
      unsigned closed = __ballot_sync(~0u, seen >> 32 == 2);
      before += __reduce_add_sync(~0u, !closed || lane < __ffs(closed) ? (unsigned)seen : 0u);
      if (closed) break;
    }
    if (lane == 0) {
      status[b].store(2ull << 32 | (before + own), cuda::memory_order_relaxed);
      base = before;
    }
  }
  __syncthreads();
  unsigned at = base + __popc(votes & ((1u << lane) - 1));
  for (int w = 0; w < t / 32; w++) at += counts[w];
  if (keep) out[at] = key;
}
