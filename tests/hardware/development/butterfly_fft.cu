// litmus: launch butterfly_fft<<<1, 128>>>()
// A 256-point transform in shared memory, with a barrier after each stage.
__device__ float2 signal[256];

__global__ void butterfly_fft() {
  __shared__ float2 cells[256];
  int t = threadIdx.x;
  cells[__brev(t) >> 24] = signal[t];
  cells[__brev(t + 128) >> 24] = signal[t + 128];
  for (int half = 1; half < 256; half *= 2) {
    __syncthreads();
    int k = t & (half - 1), low = 2 * t - k;
    float sine = __sinf(-3.14159265f * k / half), cosine = __cosf(-3.14159265f * k / half);
    float2 a = cells[low], b = cells[low + half];
    b = make_float2(b.x * cosine - b.y * sine, b.x * sine + b.y * cosine);
    cells[low] = make_float2(a.x + b.x, a.y + b.y);
    cells[low + half] = make_float2(a.x - b.x, a.y - b.y);
  }
  __syncthreads();
  signal[t] = cells[t];
  signal[t + 128] = cells[t + 128];
}
