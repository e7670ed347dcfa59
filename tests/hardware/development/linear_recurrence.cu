// litmus: launch linear_recurrence<<<1, 128>>>()
// The recurrence x = a x + b, scanned as pairs between two shared buffers with one barrier a step.
__device__ float gains[128], terms[128];

__global__ void linear_recurrence() {
  __shared__ float2 pairs[2][128];
  int t = threadIdx.x, side = 0;
  float2 own = make_float2(gains[t] + 0.9f, terms[t] + t);
  for (int step = 1; step < blockDim.x; step *= 2, side ^= 1) {
    pairs[side][t] = own;
    __syncthreads();
    if (t >= step) {
      float2 before = pairs[side][t - step];
      own = make_float2(own.x * before.x, own.x * before.y + own.y);
    }
  }
  terms[t] = own.y;
}
