// litmus: launch free_list<<<1, 64>>>()
// Lanes pop nodes from a lock-free list in shared memory, whose head carries a tag, and push them back.
__device__ int output[64];

__global__ void free_list() {
  __shared__ unsigned head;
  __shared__ volatile unsigned next[16];
  unsigned t = threadIdx.x, node = 0;
  if (t < 16) next[t] = t + 1;
  if (t == 0) head = 0;
  __syncthreads();
  if (t % 8 == 0) {
    unsigned seen = 0;
    for (int tries = 0; tries < 100000; tries++) {
      node = seen & 255;
      unsigned old = atomicCAS(&head, seen, (seen & ~255u) + 256 + next[node]);
      if (old == seen) break;
      seen = old;
    }
  }
  __syncthreads();
  output[t] = node;
  if (t % 8 == 0) next[node] = atomicExch(&head, node) & 255;
}
