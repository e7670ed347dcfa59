// litmus: launch memory<<<2, 64, 256>>>(int[512], {3, 4}, 9)
// Each kind of access, atomic and warp-wide instruction.
#include <cassert>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda/atomic>

namespace cg = cooperative_groups;

struct alignas(64) Pair { short first; long long second; };
__device__ unsigned digests[128], words[8];
__device__ unsigned long long longs[4];
__device__ float floats[2];
__device__ double doubles[1];
__device__ short halves[128];
__device__ signed char bytes[128];

__global__ void memory(int *buffer, Pair pair, char small) {
  __shared__ unsigned tile[64], counts[8];
  __shared__ short narrow[64];
  __shared__ unsigned long long wide;
  __shared__ float sum;
  extern __shared__ int dynamic[];
  int t = threadIdx.x, id = blockIdx.x * blockDim.x + t;
  unsigned h = pair.first + pair.second + small + gridDim.x + blockDim.y + threadIdx.z;
  auto mix = [&](unsigned v) { h = h * 33 ^ v; };
  assert(small > 0);
  if (t < 8) counts[t] = 0, wide = 0, sum = 0;
  tile[t] = id * 7, narrow[t] = -id, dynamic[t] = id, halves[id] = -t, bytes[id] = -t;
  reinterpret_cast<int4 *>(buffer)[id] = make_int4(t, 1, 2, id);
  __syncthreads();
  mix(tile[63 - t]), mix(narrow[t ^ 1]), mix(dynamic[t ^ 5]), mix(halves[id ^ 1]), mix(bytes[id ^ 1]);
  mix(__ldcg(buffer + (4 * id ^ 4))), mix(__ldcs(buffer + 4 * id + 3)), mix(__ldcv(buffer + 4 * id));
  unsigned *either = t & 1 ? tile + t : (unsigned *)buffer + 4 * id;
  mix(*either), mix(__isShared(either));
  __syncthreads();
  atomicAdd(either, 1), mix(*either), __stcg(buffer + 4 * id + 1, h), __stwt(buffer + 4 * id + 2, h);
  atomicAdd(counts, 1), atomicAdd(counts + 1, t), atomicMax(counts + 2, t), atomicXor(counts + 3, t);
  atomicInc(counts + 4, 9), atomicDec(counts + 5, 9), atomicAdd(&wide, t), atomicAdd(&sum, t);
  atomicSub(words, t), atomicAnd(words + 1, t), atomicXor(words + 2, id), atomicDec(words + 3, 99);
  atomicMin((int *)words + 4, -t), atomicAdd_block(words + 5 + blockIdx.x, 2), atomicAdd_system(words + 7, 1);
  atomicAdd(longs, 1ull << t % 40), atomicCAS(longs + 1, 0, 5), atomicExch(longs + 2, 7);
  atomicMin((long long *)longs + 3, -id), atomicAdd(floats, t), atomicAdd(doubles, t);
  cuda::atomic_ref<int, cuda::thread_scope_block>(dynamic[t]).fetch_add(1, cuda::memory_order_acq_rel);
  __threadfence_block(), __threadfence(), __nanosleep(20);
  mix(__syncthreads_count(t % 3)), mix(__syncthreads_and(t < 70)), mix(__syncthreads_or(t == 5));
  for (int i = 0; i < 6; i++) mix(counts[i]);
  mix(wide), mix(sum), mix(dynamic[t]);
  mix(__shfl_sync(~0u, h, 3)), mix(__shfl_up_sync(~0u, h, t & 3, 8)), mix(__shfl_down_sync(~0u, h, 2, 16));
  mix(__shfl_xor_sync(~0u, h, 5)), mix(__ballot_sync(~0u, h & 4)), mix(__all_sync(~0u, t < 40));
  mix(__any_sync(~0u, t == 40)), mix(__uni_sync(~0u, t < 40)), mix(__match_any_sync(~0u, t % 5));
  int same;
  mix(__match_all_sync(~0u, t / 40, &same)), mix(same), mix(__match_any_sync(~0u, wide * (t & 3)));
  mix(__reduce_add_sync(~0u, h)), mix(__reduce_min_sync(~0u, (int)h)), mix(__reduce_xor_sync(~0u, h));
  if (t % 32 < 12) mix(__shfl_sync(0xfff, h, 11)), __syncwarp(0xfff), mix(__ballot_sync(0xfff, h & 1));
  unsigned peers = __match_any_sync(~0u, t % 3);
  mix(__reduce_or_sync(peers, t)), mix(__shfl_sync(peers, h, __ffs(peers) - 1));
  auto quarter = cg::tiled_partition<8>(cg::this_thread_block());
  if (quarter.meta_group_rank() != 2) mix(cg::reduce(quarter, h, cg::plus<unsigned>())), quarter.sync();
  digests[id] = h;
}
