// litmus: launch seqlock_readers<<<3, 1>>>()
// One block updates a pair under a sequence lock, and two read until they see the last update.
__device__ volatile int sequence;
__device__ volatile int pair[2];
__device__ int output[3];

__global__ void seqlock_readers() {
  if (blockIdx.x == 0) {
    for (int i = 1; i <= 4; i++) {
      sequence = 2 * i - 1;
      __threadfence();
      pair[0] = i;
      pair[1] = -i;
      __threadfence();
      sequence = 2 * i;
    }
    return;
  }
  for (int tries = 0; tries < 10000; tries++) {
    int before = sequence;
    if (before % 2) continue;
    __threadfence();
    int first = pair[0], second = pair[1];
    __threadfence();
    if (sequence == before && first == 4) {
      output[blockIdx.x] = first + second;
      break;
    }
  }
}
