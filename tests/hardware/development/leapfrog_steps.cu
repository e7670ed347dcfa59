// litmus: launch leapfrog_steps<<<1, 192>>>(10)
// Two staggered fields update each other, with a barrier after each half of a step.
__device__ float electric[192], magnetic[192], probe[16];

__global__ void leapfrog_steps(int steps) {
  __shared__ float e[193], h[193];
  int t = threadIdx.x;
  e[t] = electric[t], h[t + 1] = magnetic[t];
  if (t == 0) e[192] = h[0] = 0;
  __syncthreads();
  for (int step = 0; step < steps; step++) {
    h[t + 1] += 0.5f * (e[t + 1] - e[t]);
    __syncthreads();
    e[t] += 0.5f * (h[t + 1] - h[t]) + (t == 40 ? step : 0);
    if (t == 48) probe[step] = e[t];
    __syncthreads();
  }
  electric[t] = e[t], magnetic[t] = h[t + 1];
}
