// litmus: launch hopper<<<4, 64>>>()
// Clusters, mbarriers and asynchronous copies.
#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cuda/ptx>
#include <cuda_pipeline.h>

namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;

__device__ __align__(16) int source[64] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, copied[4 * 64];
__device__ unsigned digests[4 * 64];

__global__ void __cluster_dims__(2) hopper() {
  __shared__ __align__(16) int tile[64], bulk[64], count;
  __shared__ uint64_t full, step, remote;
  auto cluster = cg::this_cluster();
  int t = threadIdx.x, id = blockIdx.x * 64 + t, other = cluster.block_rank() ^ 1;
  unsigned h = cluster.num_blocks() + cluster.block_index().x * 8 + cg::this_grid().cluster_rank() * 64;
  auto mix = [&](unsigned v) { h = h * 33 ^ v; };
  if (t == 0) {
    count = 0, ptx::mbarrier_init(&full, 1), ptx::mbarrier_init(&step, 64), ptx::mbarrier_init(&remote, 1);
    ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster), ptx::fence_proxy_async();
  }
  __pipeline_memcpy_async(tile + t, source + (t ^ 1), 4), __pipeline_commit(), __pipeline_wait_prior(0);
  cluster.sync();
  mix(*cluster.map_shared_rank(tile + 63 - t, other));
  atomicAdd(cluster.map_shared_rank(&count, other), t);
  if (t == 0) {
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &full, 256);
    ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, bulk, source, 256, &full);
    ptx::mbarrier_arrive(ptx::sem_release, ptx::scope_cluster, ptx::space_cluster,
                         cluster.map_shared_rank(&remote, other));
  }
  while (!ptx::mbarrier_try_wait_parity(&full, 0)) {}
  while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster, &remote, 0)) {}
  bulk[t] += id;
  ptx::fence_proxy_async(ptx::space_shared);
  uint64_t token = ptx::mbarrier_arrive(&step);
  while (!ptx::mbarrier_test_wait(&step, token)) {}
  if (t == 0) {
    ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, copied + blockIdx.x * 64, bulk, 256);
    ptx::cp_async_bulk_commit_group(), ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
  }
  ptx::barrier_cluster_arrive(ptx::sem_relaxed), ptx::barrier_cluster_wait();
  cluster.sync();
  if (t == 0) asm volatile("mbarrier.inval.b64 [%0];" ::"l"(&full) : "memory");
  cudaGridDependencySynchronize(), cudaTriggerProgrammaticLaunchCompletion();
  if (t < 16) __pipeline_memcpy_async(tile + 4 * t, source + 4 * t, 16, 8);
  __pipeline_commit(), __pipeline_wait_prior(0);
  if (t < 32) asm volatile("bar.arrive 1, 64;" ::: "memory");
  else asm volatile("bar.sync 1, 64;" ::: "memory");
  if (t >= 32) mix(tile[t - 32]);
  digests[id] = h + count;
}
