// litmus: launch bulk_publish<<<2, 128>>>()
// A block fills a tile, fences it for the copy engine, and stores it by bulk copy, four times.
__device__ __align__(128) int output[4096];

__global__ void bulk_publish() {
  __shared__ __align__(128) int tile[512];
  int t = threadIdx.x;
  for (int round = 0; round < 4; round++) {
    for (int k = 0; k < 4; k++) tile[k * 128 + t] = round * t + k;
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (t == 0)
      asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 2048;"
                   "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
                   ::"l"(output + (blockIdx.x * 4 + round) * 512),
                   "r"((unsigned)__cvta_generic_to_shared(tile)) : "memory");
    __syncthreads();
  }
}
