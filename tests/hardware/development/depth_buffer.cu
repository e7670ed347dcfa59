// litmus: launch depth_buffer<<<1, 256>>>()
// Fragments compete for pixels by a shared atomicMin, and the winners then write their colours.
__device__ unsigned fragments[1024], image[128];

__global__ void depth_buffer() {
  __shared__ unsigned nearest[128];
  unsigned t = threadIdx.x, own[4];
  if (t < 128) nearest[t] = ~0u;
  __syncthreads();
  for (int k = 0; k < 4; k++) {
    own[k] = (fragments[k * 256 + t] + k * 256 + t) * 2246822519u;
    atomicMin(&nearest[own[k] >> 25], own[k] & 0xffffff);
  }
  __syncthreads();
  for (int k = 0; k < 4; k++)
    if (nearest[own[k] >> 25] == (own[k] & 0xffffff)) image[own[k] >> 25] = t;
}
