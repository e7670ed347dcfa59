// litmus: launch quote_lookback<<<48, 256>>>(char[12288], char[12288])
// Marks commas outside quoted text, with a warp looking back over earlier tiles for the quote parity.
__device__ volatile unsigned status[48];

__global__ void quote_lookback(const char *text, char *separator) {
  __shared__ unsigned odd[8], before;
  int t = threadIdx.x, lane = t % 32, tile = blockIdx.x, i = tile * 256 + t;
  char c = text[i] + 32 + i * 7 % 61;
  unsigned quotes = __ballot_sync(~0u, c == '"');
  if (lane == 0) odd[t / 32] = __popc(quotes) & 1;
  __syncthreads();
  if (t < 32) {
    unsigned own = __popc(__ballot_sync(~0u, lane < 8 && odd[lane])) & 1, carry = 0;
    if (lane == 0) status[tile] = 2 | own;
    for (int last = tile - 1; last >= 0; last -= 32) {
      unsigned seen = last - lane < 0 ? 4 : 0;
      for (int polls = 0; !seen && polls < 100000; polls++) seen = status[last - lane];
      unsigned complete = __ballot_sync(~0u, seen & 4);
      carry ^= __popc(__ballot_sync(~0u, seen & 1) & (complete ^ (complete - 1))) & 1;
      if (complete) break;
    }
    if (lane == 0) {
      status[tile] = 4 | (own ^ carry);
      before = carry;
    }
  }
  __syncthreads();
  unsigned inside = before ^ (__popc(quotes & ((1u << lane) - 1)) & 1);
  for (int w = 0; w < t / 32; w++) inside ^= odd[w];
  separator[i] = c == ',' && !inside;
}
