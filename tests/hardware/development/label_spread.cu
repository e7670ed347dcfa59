// litmus: launch label_spread<<<1, 128>>>()
// Labels spread along edges by shared atomicMin, until a shared flag shows no change.
__device__ int components[128];

__global__ void label_spread() {
  __shared__ int labels[128], changed[2];
  int t = threadIdx.x, other = (t * 5 + 8) % 128;
  labels[t] = t;
  if (t < 2) changed[t] = 0;
  __syncthreads();
  for (int round = 0; round < 128; round++) {
    int own = labels[t], theirs = labels[other];
    if (t == 0) changed[1 - round % 2] = 0;
    __syncthreads();
    if (own != theirs) {
      atomicMin(&labels[own < theirs ? other : t], min(own, theirs));
      changed[round % 2] = 1;
    }
    __syncthreads();
    if (!changed[round % 2]) break;
    __syncthreads();
  }
  components[t] = labels[t];
}
