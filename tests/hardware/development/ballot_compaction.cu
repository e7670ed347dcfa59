// litmus: launch ballot_compaction<<<1, 256>>>()
// Warps compact their survivors by ballot, and claim room with one atomic each.
__device__ int input[1024];
__device__ int output[1024];
__device__ int length;

__global__ void ballot_compaction() {
  int t = threadIdx.x, lane = t % 32;
  for (int i = 0; i < 4; i++) {
    int value = input[i * 256 + t] + t * 7 + i;
    unsigned kept = __ballot_sync(~0u, value % 3 == 0);
    int base = 0;
    if (lane == 0) base = atomicAdd(&length, __popc(kept));
    base = __shfl_sync(~0u, base, 0);
    if (value % 3 == 0) output[base + __popc(kept & ((1u << lane) - 1))] = value;
  }
}
