// litmus: launch haar_pyramid<<<20, 1024>>>(float[40960], float[40960])
// Each block takes the full Haar wavelet transform of 2048 samples and shrinks the small details.
__global__ void haar_pyramid(const float *signal, float *coefficients) {
  __shared__ float smooth[2][1024];
  int t = threadIdx.x, side = 0;
  float *out = coefficients + blockIdx.x * 2048;
  float2 pair = ((const float2 *)signal)[blockIdx.x * 1024 + t];
  for (int n = 1024; n >= 1; n /= 2, side ^= 1) {
    if (t < n) {
      float detail = (pair.x - pair.y) * 0.70710678f;
      out[n + t] = copysignf(fmaxf(fabsf(detail) - 0.02f, 0), detail);
      smooth[side][t] = (pair.x + pair.y) * 0.70710678f;
    }
    __syncthreads();
    if (t < n / 2) pair = make_float2(smooth[side][2 * t], smooth[side][2 * t + 1]);
  }
  if (t == 0) out[0] = smooth[side ^ 1][0];
}
