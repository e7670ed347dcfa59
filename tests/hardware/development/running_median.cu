// litmus: launch running_median<<<5, 96>>>(int[512], int[480], 9)
// Each thread insertion-sorts a window of samples in a private array and keeps the middle one.
__global__ void running_median(const int *in, int *out, int width) {
  __shared__ int samples[96 + 15];
  int t = threadIdx.x, base = blockIdx.x * 96, sorted[15];
  for (int i = t; i < 96 + width - 1; i += 96) {
    unsigned noise = (base + i) * (base + i) * 2246822519u;
    samples[i] = in[base + i] + (noise >> 22);
  }
  __syncthreads();
  for (int k = 0; k < width; k++) {
    int value = samples[t + k], at = k;
    for (; at > 0 && sorted[at - 1] > value; at--) sorted[at] = sorted[at - 1];
    sorted[at] = value;
  }
  out[base + t] = sorted[width / 2];
}
