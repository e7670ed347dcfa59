// litmus: launch bank_transfers<<<3, 1>>>()
// Transfers lock two accounts in order of number.
__device__ int locks[4], balances[4];

__device__ void acquire(int *lock) {
  for (int polls = 0; atomicExch(lock, 1) && polls < 100000; polls++) {}
}

__global__ void bank_transfers() {
  for (int round = 0; round < 3; round++) {
    int from = (blockIdx.x + round) % 4, to = (from + 1 + round) % 4;
    acquire(&locks[min(from, to)]);
    acquire(&locks[max(from, to)]);
    __threadfence();
    balances[from] -= 5;
    balances[to] += 5;
    __threadfence();
    atomicExch(&locks[from], 0);
    atomicExch(&locks[to], 0);
  }
}
