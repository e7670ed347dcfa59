// litmus: launch functions<<<1, 32>>>(0.37f)
// Approximate functions, kept to so few digits that every way to compute them agrees.
__device__ int digests[32];

__global__ void functions(float step) {
  float x = step * (threadIdx.x + 1);
  float values[] = {expf(-x), __expf(-x), logf(x), __log2f(x), rsqrtf(x), __sinf(x), __cosf(x),
                    tanhf(x), __fdividef(step, x), powf(x, step), sinf(x), (float)exp(-(double)x)};
  int h = 0;
  for (float value : values) h = h * 31 + (int)(value * 16 + 0.3f);
  digests[threadIdx.x] = h;
}
