// litmus: launch warp_lookup<<<1, 128>>>()
// Each warp serves its lanes' queries one by one, searching a bucket of 32 keys by ballot.
__device__ int buckets[16 * 32], answers[128];

__global__ void warp_lookup() {
  int t = threadIdx.x, lane = t % 32, key = t * 11 % 512, answer = -1;
  bool pending = t % 5 == 0;
  while (unsigned queue = __ballot_sync(~0u, pending)) {
    int source = __ffs(queue) - 1, wanted = __shfl_sync(~0u, key, source);
    int at = wanted / 32 * 32 + lane;
    unsigned hits = __ballot_sync(~0u, buckets[at] + at == wanted);
    if (lane == source) answer = __ffs(hits) - 1, pending = false;
  }
  answers[t] = answer;
}
