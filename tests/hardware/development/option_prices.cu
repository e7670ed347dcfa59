// litmus: launch option_prices<<<20, 256>>>(float[10240], float[1], 0.03f)
// Threads price European options by the Black-Scholes formula and total the book's value.
__device__ float normal_cdf(float x) { return 0.5f * erfcf(-x * 0.70710678f); }

__global__ void option_prices(float *raw_prices, float *book, float rate) {
  auto *prices = reinterpret_cast<float2 *>(raw_prices);
  __shared__ float parts[8];
  int t = threadIdx.x, i = blockIdx.x * 256 + t;
  float spot = 60 + i % 83, strike = 80 + i % 41, years = 0.25f + 0.125f * (i % 13);
  float spread = (0.15f + 0.01f * (i % 20)) * sqrtf(years);
  float d1 = (logf(spot / strike) + rate * years) / spread + 0.5f * spread;
  float discounted = strike * expf(-rate * years);
  float call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
  prices[i] = make_float2(call, call - spot + discounted);
  for (int d = 16; d; d /= 2) call += __shfl_down_sync(~0u, call, d);
  if (t % 32 == 0) parts[t / 32] = call;
  __syncthreads();
  if (t == 0) {
    for (int w = 1; w < 8; w++) call += parts[w];
    atomicAdd(book, call);
  }
}
