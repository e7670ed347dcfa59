// litmus: launch token_machine<<<1, 64>>>()
// Each lane runs a small state machine over its own text, and lanes in different states branch apart.
__device__ unsigned texts[64], totals[2];

__global__ void token_machine() {
  __shared__ unsigned tokens[64][9], words;
  unsigned t = threadIdx.x, text = texts[t] + t * 2654435761u, state = 0, value = 0, count = 0;
  if (t == 0) words = 0;
  __syncthreads();
  for (int i = 0; i < 8; i++, text >>= 4) {
    unsigned c = text & 15;
    if (c < 10) {
      value = state == 1 ? value * 10 + c : c;
      state = 1;
    } else if (state == 1) {
      tokens[t][count++] = value;
      state = c < 14 ? 2 : 0;
    } else if (c < 14 && state == 0) {
      atomicAdd(&words, 1);
      state = 2;
    }
  }
  __syncthreads();
  texts[t] = count ? tokens[t][count - 1] : 0;
  if (t == 0) totals[0] = words;
}
