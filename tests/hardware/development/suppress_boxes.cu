// litmus: launch suppress_boxes<<<1, 64>>>()
// Non-maximum suppression: the best survivor strikes out its neighbours in a mask made by ballots.
__device__ int centres[64], kept[64];

__global__ void suppress_boxes() {
  __shared__ int centre[64];
  __shared__ unsigned alive[2];
  int t = threadIdx.x, own = centre[t] = centres[t] + t * 83 % 200, count = 0;
  bool lives = true;
  for (;;) {
    unsigned mask = __ballot_sync(~0u, lives);
    if (t % 32 == 0) alive[t / 32] = mask;
    __syncthreads();
    unsigned low = alive[0], high = alive[1];
    __syncthreads();
    if ((low | high) == 0) break;
    int best = low ? __ffs(low) - 1 : 31 + __ffs(high);
    if (t == best) kept[count] = t;
    lives = lives && abs(centre[best] - own) > 14;
    count++;
  }
}
