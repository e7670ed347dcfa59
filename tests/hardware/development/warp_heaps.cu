// litmus: launch warp_heaps<<<1, 128>>>()
// Each warp keeps its 32 least keys sorted across its lanes, and inserts those that a ballot lets in.
__device__ unsigned keys[256], least[128];

__global__ void warp_heaps() {
  unsigned t = threadIdx.x, lane = t % 32, held = lane * 8;
  for (int part = 0; part < 2; part++) {
    unsigned key = keys[part * 128 + t] + (t + part) * 2654435761u % 1500;
    unsigned entering = __ballot_sync(~0u, key < __shfl_sync(~0u, held, 31));
    for (; entering; entering &= entering - 1) {
      unsigned next = __shfl_sync(~0u, key, __ffs(entering) - 1), below = __shfl_up_sync(~0u, held, 1);
      if (held > next) held = lane > 0 && below > next ? below : next;
    }
  }
  least[t] = held;
}
