// litmus: launch cuckoo_table<<<1, 128>>>()
// Cuckoo hashing in shared memory: an exchange evicts a key, which its thread then places elsewhere.
__device__ unsigned keys[128], table[320];

__global__ void cuckoo_table() {
  __shared__ unsigned slots[2][160];
  unsigned t = threadIdx.x, key = (keys[t] + t) * (t + 91) + 1;
  for (int i = t; i < 160; i += 128) slots[0][i] = slots[1][i] = 0;
  __syncthreads();
  for (int moves = 0; key != 0 && moves < 1000; moves++) {
    unsigned hash = key * (moves & 1 ? 2246822519u : 2654435761u);
    key = atomicExch(&slots[moves & 1][__umulhi(hash, 160)], key);
  }
  __syncthreads();
  for (int i = t; i < 160; i += 128) table[i] = slots[0][i], table[160 + i] = slots[1][i];
}
