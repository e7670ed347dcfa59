// litmus: launch bulk_clamp<<<12, 128>>>()
// Blocks fetch a tile by bulk copy, clamp it, and write it back by a bulk store.
__device__ __align__(128) int tiles[12][1024], clamped[12][1024];

__global__ void bulk_clamp() {
  __shared__ __align__(128) int4 tile[256];
  __shared__ unsigned long long landed;
  unsigned bar = __cvta_generic_to_shared(&landed), buffer = __cvta_generic_to_shared(tile);
  int t = threadIdx.x, ready = 0;
  if (t == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(bar) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 4096;" ::"r"(bar) : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 4096, [%2];"
                 ::"r"(buffer), "l"(tiles[blockIdx.x]), "r"(bar) : "memory");
  }
  __syncthreads();
  for (int polls = 0; !ready && polls < 100000; polls++)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(ready) : "r"(bar) : "memory");
  for (int i = t; i < 256; i += 128) {
    int4 v = tile[i];
    tile[i] = make_int4(min(v.x + i, 99), min(v.y + t, 99), max(v.z - i, -99), max(v.w - t, -99));
  }
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (t == 0) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 4096;"
                 ::"l"(clamped[blockIdx.x]), "r"(buffer) : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
  }
}
