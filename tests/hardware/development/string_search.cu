// litmus: launch string_search<<<2, 128>>>(u8[1040], 1024)
// Threads compare a pattern at each place, leave at the first difference, and report the first match.
__device__ unsigned first = ~0u;

__global__ void string_search(const unsigned char *text, int n) {
  __shared__ unsigned char window[528], pattern[8];
  int t = threadIdx.x, base = blockIdx.x * 512;
  for (int i = t; i < 520; i += 128) window[i] = text[base + i] + (base + i) * (base + i) / 64 % 3;
  if (t < 8) pattern[t] = t % 3;
  __syncthreads();
  for (int at = t; at < 512 && base + at < n; at += 128) {
    int k = 0;
    while (k < 8 && window[at + k] == pattern[k]) k++;
    if (k == 8) atomicMin(&first, base + at);
  }
}
