// litmus: launch shared_hash_set<<<1, 128>>>()
// Threads insert keys in a shared table by compare-and-swap and linear probing.
__device__ unsigned keys[384];
__device__ unsigned table[512];

__global__ void shared_hash_set() {
  __shared__ unsigned slots[512];
  int t = threadIdx.x;
  for (int i = t; i < 512; i += 128) slots[i] = 0;
  __syncthreads();
  for (int i = t; i < 384; i += 128) {
    unsigned key = keys[i] + i * i + 1, at = key * 2654435761u >> 23;
    for (int probes = 0; probes < 512; probes++) {
      unsigned old = atomicCAS(&slots[at], 0, key);
      if (old == 0 || old == key) break;
      at = (at + 1) % 512;
    }
  }
  __syncthreads();
  for (int i = t; i < 512; i += 128) table[i] = slots[i];
}
