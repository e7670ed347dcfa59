// litmus: launch replica_swaps<<<20, 64>>>(float[1280])
// Neighbouring blocks trade replica states through fenced flags, pairing left and right in turn.
__device__ float posted[4][20][64];
__device__ volatile int rounds_posted[20][32];

__global__ void replica_swaps(float *states) {
  int t = threadIdx.x, me = blockIdx.x;
  float x = states[me * 64 + t] + 0.1f * t - me;
  for (int round = 0; round < 4; round++) {
    for (int step = 0; step < 8; step++) x -= 0.05f * (x - __sinf(x * (me + 1)));
    int partner = (me + round) % 2 ? me - 1 : me + 1;
    if (partner < 0 || partner >= gridDim.x) continue;
    posted[round][me][t] = x;
    __syncthreads();
    if (t == 0) {
      __threadfence();
      rounds_posted[me][0] = round + 1;
      for (int polls = 0; rounds_posted[partner][0] <= round && polls < 100000; polls++) __nanosleep(40);
      __threadfence();
    }
    __syncthreads();
    float theirs = posted[round][partner][t];
    if ((x * x - theirs * theirs) * (partner - me) > 0) x = theirs;
  }
  states[me * 64 + t] = x;
}
