// litmus: launch radix_split<<<1, 128>>>()
// Four one-bit passes of a radix sort, ranked by ballots.
__device__ unsigned keys[128];

__global__ void radix_split() {
  __shared__ unsigned cells[128], ones[4];
  int t = threadIdx.x, lane = t % 32, warp = t / 32;
  unsigned key = keys[t] + t * 11;
  for (int bit = 0; bit < 4; bit++) {
    unsigned set = key >> bit & 1, votes = __ballot_sync(~0u, set);
    if (lane == 0) ones[warp] = __popc(votes);
    __syncthreads();
    int before = __popc(votes & ((1u << lane) - 1)), all = 0;
    for (int w = 0; w < 4; w++) {
      if (w < warp) before += ones[w];
      all += ones[w];
    }
    cells[set ? 128 - all + before : t - before] = key;
    __syncthreads();
    key = cells[t];
  }
  keys[t] = key;
}
