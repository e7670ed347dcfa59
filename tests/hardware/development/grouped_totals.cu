// litmus: launch grouped_totals<<<2, 128>>>()
// A group-by in shared memory: a key claims a slot by compare-and-swap, and adds to its sum and maximum.
__device__ unsigned records[768], totals[2 * 64 * 3];

__global__ void grouped_totals() {
  __shared__ unsigned keys[64], sums[64], tops[64];
  unsigned t = threadIdx.x;
  if (t < 64) keys[t] = sums[t] = tops[t] = 0;
  __syncthreads();
  for (int i = 0; i < 3; i++) {
    unsigned at = (blockIdx.x * 3 + i) * 128 + t, record = records[at] + at * 2654435761u;
    unsigned key = (record >> 20) % 24 * 9 + 1, slot = key * 40503 >> 4 & 63, old;
    for (int probes = 0; (old = atomicCAS(&keys[slot], 0, key)) && old != key && probes < 10000; probes++)
      slot = (slot + 1) & 63;
    atomicAdd(&sums[slot], record & 255);
    atomicMax(&tops[slot], record);
  }
  __syncthreads();
  if (t < 64 && keys[t]) {
    unsigned *own = totals + (blockIdx.x * 64 + t) * 3;
    own[0] = keys[t], own[1] = sums[t], own[2] = tops[t];
  }
}
