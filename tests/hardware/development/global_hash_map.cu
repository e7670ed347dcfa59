// litmus: launch global_hash_map<<<4, 64>>>()
// Threads insert keys in a global table by compare-and-swap, and count them.
__device__ unsigned keys[512], counts[512];

__global__ void global_hash_map() {
  unsigned id = blockIdx.x * 64 + threadIdx.x, key = id * id % 301 + 1, at = key * 2654435761u >> 23;
  for (int probes = 0; probes < 100000; probes++, at = (at + 1) & 511) {
    unsigned old = atomicCAS(&keys[at], 0, key);
    if (old == 0 || old == key) {
      atomicAdd(&counts[at], 1);
      return;
    }
  }
}
