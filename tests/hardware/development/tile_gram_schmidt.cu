// litmus: launch tile_gram_schmidt<<<10, 128>>>(float[1280])
// Tiles of sixteen lanes orthonormalise eight vectors, each waiting on flags for the vectors before its own.
#include <cooperative_groups.h>
#include <cuda/atomic>
namespace cg = cooperative_groups;
using Flag = cuda::atomic_ref<int, cuda::thread_scope_block>;

__device__ float total(cg::thread_block_tile<16> tile, float v) {
  for (int step = 8; step > 0; step /= 2) v += tile.shfl_xor(v, step);
  return v;
}

__global__ void tile_gram_schmidt(float *vectors) {
  __shared__ float basis[8][16];
  __shared__ int done[8];
  auto tile = cg::tiled_partition<16>(cg::this_thread_block());
  int t = threadIdx.x, mine = t / 16, i = tile.thread_rank();
  if (t < 8) done[t] = 0;
  float v = vectors[blockIdx.x * 128 + t] + (i == mine ? 2.0f : 0.1f);
  __syncthreads();
  for (int k = 0; k < mine; k++) {
    for (int polls = 0; polls < 100000 && !Flag(done[k]).load(cuda::memory_order_acquire); polls++) {}
    v -= total(tile, v * basis[k][i]) * basis[k][i];
  }
  basis[mine][i] = v *= rsqrtf(total(tile, v * v));
  tile.sync();
  if (i == 0) Flag(done[mine]).store(1, cuda::memory_order_release);
  vectors[blockIdx.x * 128 + t] = v;
}
