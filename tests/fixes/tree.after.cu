// litmus: launch sum<<<1, 128>>>()
// litmus: forall (total == 8128)
__device__ int total;

__global__ void sum() {
  __shared__ int part[128];
  int t = threadIdx.x;
  part[t] = t;
  for (int gap = 64; gap > 0; gap /= 2) {
    __syncthreads();
    if (t < gap) part[t] += part[t + gap];
  }
  if (t == 0) total = part[0];
}
