// litmus: launch cluster_all_to_all<<<32, 128>>>(float[16384], float[4096])
// Each block bulk-copies a slice into every peer's shared memory, then sums the slices it was sent.
#include <cooperative_groups.h>

__global__ void __cluster_dims__(4, 1, 1) cluster_all_to_all(const float *input, float *output) {
  __shared__ __align__(128) float outbox[4][128], inbox[4][128];
  __shared__ unsigned long long landed;
  auto cluster = cooperative_groups::this_cluster();
  unsigned bar = __cvta_generic_to_shared(&landed), rank = cluster.block_rank(), t = threadIdx.x, ready = 0;
  if (t == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(bar) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 1536;" ::"r"(bar) : "memory");
  }
  for (int p = 0; p < 4; p++) outbox[p][t] = input[(blockIdx.x * 4 + p) * 128 + t] * 0.25f + p;
  asm volatile("fence.proxy.async;" ::: "memory");
  cluster.sync();
  if (t == 0)
    for (int step = 1; step < 4; step++) {
      unsigned peer = (rank + step) % 4, to = __cvta_generic_to_shared(inbox[rank]), signal;
      unsigned from = __cvta_generic_to_shared(outbox[peer]);
      asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(to) : "r"(peer));
      asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(signal) : "r"(bar), "r"(peer));
      asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
                   " [%0], [%1], 512, [%2];" ::"r"(to), "r"(from), "r"(signal) : "memory");
    }
  for (int polls = 0; !ready && polls < 100000; polls++)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(ready) : "r"(bar) : "memory");
  float sum = outbox[rank][t];
  for (int step = 1; step < 4; step++) sum += inbox[(rank + step) % 4][t];
  output[blockIdx.x * 128 + t] = sum;
  cluster.sync();
}
