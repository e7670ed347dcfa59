// litmus: launch convolve_halo<<<4, 128>>>(float[1040], float[1024], float[9])
// A nine-tap filter over a shared tile, whose edges a few threads load.
__global__ void convolve_halo(const float *input, float *output, const float *taps) {
  __shared__ float tile[136], weights[9];
  int t = threadIdx.x;
  if (t < 9) weights[t] = taps[t];
  for (int part = 0; part < 2; part++) {
    int at = (blockIdx.x * 2 + part) * 128 + t;
    tile[t + 4] = input[at + 4];
    if (t < 4) {
      tile[t] = input[at];
      tile[t + 132] = input[at + 132];
    }
    __syncthreads();
    float sum = 0;
    for (int k = 0; k < 9; k++) sum += tile[t + k] * weights[k];
    output[at] = sum;
    __syncthreads();
  }
}
