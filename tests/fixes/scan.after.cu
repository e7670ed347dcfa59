// litmus: launch scan<<<1, 32>>>()
// litmus: forall (out[31] == 32 && out[4] == 5)
__device__ int out[32];

__global__ void scan() {
  __shared__ int s[32];
  int t = threadIdx.x, v = 1;
  for (int d = 1; d < 32; d *= 2) {
    s[t] = v;
    __syncwarp();
    if (t >= d) v += s[t - d];
    __syncwarp();
  }
  out[t] = v;
}
