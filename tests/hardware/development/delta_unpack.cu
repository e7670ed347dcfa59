// litmus: launch delta_unpack<<<66, 96>>>(unsigned[6336], unsigned[25344])
// Each warp unpacks 128 bit-packed gaps of a posting list and scans them into document numbers.
__global__ void delta_unpack(const unsigned *packed, unsigned *documents) {
  int id = blockIdx.x * 96 + threadIdx.x, lane = id % 32, width = 3 + id / 32 % 5;
  unsigned word = packed[id], sums[4], run = 0;
  for (int k = 0; k < 4; k++) {
    int bit = (lane * 4 + k) * width;
    unsigned low = __shfl_sync(~0u, word, bit / 32), high = __shfl_sync(~0u, word, bit / 32 + 1);
    sums[k] = run += (__funnelshift_r(low, high, bit) & ((1u << width) - 1)) + 1;
  }
  unsigned upto = run;
  for (int step = 1; step < 32; step *= 2) {
    unsigned below = __shfl_up_sync(~0u, upto, step);
    if (lane >= step) upto += below;
  }
  unsigned base = upto - run;
  ((uint4 *)documents)[id] = make_uint4(base + sums[0], base + sums[1], base + sums[2], base + sums[3]);
}
