// litmus: launch welford_merge<<<1, 256>>>(float[1024], float[2])
// A mean and a variance by Welford's method, merged over a tree in shared memory.
__global__ void welford_merge(const float *input, float *output) {
  __shared__ float means[256], squares[256];
  int t = threadIdx.x;
  float mean = 0, square = 0, count = 0;
  for (int k = 0; k < 4; k++) {
    float value = input[k * 256 + t] + t + k + 1, delta = value - mean;
    mean += delta / ++count;
    square += delta * (value - mean);
  }
  for (int half = 128; half > 0; half /= 2, count *= 2) {
    if (t >= half && t < 2 * half) means[t] = mean, squares[t] = square;
    __syncthreads();
    if (t < half) {
      float delta = means[t + half] - mean;
      mean += delta / 2;
      square += squares[t + half] + delta * delta * count / 2;
    }
  }
  if (t == 0) output[0] = mean, output[1] = square / count;
}
