// litmus: launch colour_graph<<<1, 128>>>()
// Rounds of greedy colouring: a node whose priority beats its uncoloured neighbours' takes a colour.
__device__ int result[128];

__global__ void colour_graph() {
  __shared__ int colours[128], priorities[128];
  int t = threadIdx.x, colour = -1, own = t * 77 % 128;
  colours[t] = -1, priorities[t] = own;
  __syncthreads();
  do {
    bool wins = colour < 0;
    unsigned taken = 0;
    if (wins)
      for (int k = 0; k < 4; k++) {
        int other = t ^ (1 << 2 * k);
        if (colours[other] >= 0) taken |= 1 << colours[other];
        else if (priorities[other] > own) wins = false;
      }
    __syncthreads();
    if (wins) colours[t] = colour = __ffs(~taken) - 1;
  } while (__syncthreads_or(colour < 0));
  result[t] = colour;
}
