// litmus: launch bulk_embedding_bag<<<132, 64>>>(float[16896])
// Each block fetches sixteen scattered embedding rows by bulk copies on one mbarrier and pools them.
__device__ __align__(128) float embeddings[1024][128];

__global__ void bulk_embedding_bag(float *pooled) {
  __shared__ __align__(128) float2 rows[16][64];
  __shared__ unsigned long long landed;
  unsigned bar = __cvta_generic_to_shared(&landed);
  int t = threadIdx.x, ready = 0;
  if (t == 0) asm volatile("mbarrier.init.shared.b64 [%0], 16; fence.proxy.async;" ::"r"(bar) : "memory");
  __syncthreads();
  if (t < 16) {
    unsigned token = (blockIdx.x * 16 + t) * 2654435761u >> 22, to = __cvta_generic_to_shared(rows[t]);
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 512;" ::"r"(bar) : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 512, [%2];"
                 ::"r"(to), "l"(embeddings[token]), "r"(bar) : "memory");
  }
  for (int polls = 0; !ready && polls < 100000; polls++)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(ready) : "r"(bar) : "memory");
  float2 sum = {0, 0};
  for (int r = 0; r < 16; r++) sum.x += rows[r][t].x, sum.y += rows[r][t].y;
  ((float2 *)pooled)[blockIdx.x * 64 + t] = make_float2(sum.x / 16, sum.y / 16);
}
