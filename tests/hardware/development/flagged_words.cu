// litmus: launch flagged_words<<<4, 32>>>()
// A ring all-reduce in which each 64-bit word carries its own flag, so no fence is needed.
__device__ volatile unsigned long long inboxes[4][6][32];
__device__ unsigned output[128];

__global__ void flagged_words() {
  unsigned t = threadIdx.x, b = blockIdx.x, passing = t + b, sum = passing;
  for (int step = 0; step < 6; step++) {
    inboxes[(b + 1) % 4][step][t] = 1ull << 32 | passing;
    unsigned long long word;
    int polls = 0;
    do word = inboxes[b][step][t];
    while (word >> 32 == 0 && ++polls < 100000);
    sum += passing = word;
  }
  output[b * 32 + t] = sum;
}
