// litmus: launch groups<<<2, 64>>>(3)
// Groups of the lanes that happen to be together, searches for bits, and packed arithmetic and atomics.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace cg = cooperative_groups;

__device__ unsigned digests[128], tail;
__device__ float2 pairs[128];
__device__ float4 fours[128];
__device__ __half2 halves[128];
__device__ __nv_bfloat162 brains[128];

__global__ void groups(int n) {
  unsigned t = threadIdx.x, id = blockIdx.x * 64 + t, h = t * 2654435761u + n;
  auto mix = [&](unsigned v) { h = h * 33 ^ v; };
  if (t % n == 1) {
    auto group = cg::coalesced_threads();
    if (group.thread_rank() == 0) atomicAdd(&tail, group.size());
    mix(__activemask()), mix(group.shfl(t, 2)), mix(group.shfl_down(t, 1));
    mix(cg::reduce(group, t, cg::plus<unsigned>())), mix(cg::inclusive_scan(group, t));
  }
  __syncwarp();
  mix(cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), t % n).shfl(t, 1));
  for (int offset = -n; offset <= n; offset++) mix(__fns(h, t % 32, offset * (t % 5)));
  mix(__dp2a_lo(h, h * t, t)), mix(__dp2a_hi(int(h), int(h * t), n));
  unsigned v;
  asm("dp2a.lo.s32.u32 %0, %1, %2, %3;" : "=r"(v) : "r"(h), "r"(h * t), "r"(t));
  mix(v);
  asm("mad24.lo.u32 %0, %1, %2, %3;" : "=r"(v) : "r"(h), "r"(h * t), "r"(t));
  mix(v);
  asm("mad24.hi.s32 %0, %1, %2, %3;" : "=r"(v) : "r"(h), "r"(h * t), "r"(t));
  mix(v);
  atomicAdd(pairs + id, make_float2(t, n)), atomicAdd(fours + id, make_float4(1, t, n, 4));
  float2 two = atomicAdd(pairs + id, make_float2(n, 0.5f));
  float4 four = atomicAdd(fours + id, make_float4(t, 2, 3, n));
  mix(two.x * 7 + two.y), mix(four.x + four.y * 3 + four.z * 5 + four.w * 7);
  atomicAdd(halves + id, __floats2half2_rn(t, n)), atomicAdd(brains + id, __floats2bfloat162_rn(n, t));
  two = __half22float2(atomicAdd(halves + id, __floats2half2_rn(1, 2)));
  mix(two.x * 7 + two.y + __high2float(halves[id]));
  two = __bfloat1622float2(atomicAdd(brains + id, __floats2bfloat162_rn(1, 2)));
  mix(two.x * 7 + two.y + __low2float(brains[id]));
  mix(__vmaxs2(h, h * t)), mix(__vminu2(h, h * t)), mix(__vadd2(h, h * t)), mix(__vsub2(h, h * t));
  mix(__viaddmax_s16x2(h, h * t, ~h * n)), mix(__viaddmin_u16x2(h, h * t, ~h * n));
  mix(__vimax3_s16x2_relu(h, h * t, ~h * n)), mix(__vmins2(h, 0x1234f000)), mix(__vneg2(h));
  digests[id] = h;
}
