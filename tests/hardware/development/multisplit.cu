// litmus: launch multisplit<<<1, 128>>>()
// Keys are split stably into four classes: a match ranks them in their warp, and counts place the warps.
__device__ int keys[256], output[256];

__global__ void multisplit() {
  __shared__ int counts[4][4];
  int t = threadIdx.x, lane = t & 31, warp = t >> 5;
  for (int part = 0; part < 2; part++) {
    int key = keys[part * 128 + t] + t * t / 5, kind = key & 3;
    if (lane < 4) counts[lane][warp] = 0;
    __syncwarp();
    unsigned peers = __match_any_sync(~0u, kind);
    int rank = __popc(peers & ((1u << lane) - 1));
    if (rank == 0) counts[kind][warp] = __popc(peers);
    __syncthreads();
    for (int i = 0; i < kind * 4 + warp; i++) rank += counts[i / 4][i % 4];
    output[part * 128 + rank] = key;
    __syncthreads();
  }
}
