// litmus: launch mcs_lock<<<4, 1>>>()
// A queue lock: each waiter spins on a flag of its own.
__device__ int tail;
__device__ volatile int next[5 * 32], waiting[5 * 32];
__device__ int result;

__global__ void mcs_lock() {
  int me = (blockIdx.x + 1) * 32;
  for (int round = 0; round < 2; round++) {
    next[me] = 0;
    waiting[me] = 1;
    __threadfence();
    int before = atomicExch(&tail, me), polls = 0;
    if (before != 0) {
      next[before] = me;
      while (waiting[me] && polls < 100000) polls++;
    }
    __threadfence();
    result++;
    __threadfence();
    if (next[me] == 0 && atomicCAS(&tail, me, 0) == me) continue;
    while (next[me] == 0 && polls < 100000) polls++;
    waiting[next[me]] = 0;
  }
}
