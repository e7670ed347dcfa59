// litmus: launch mailbox_server<<<4, 32>>>()
// Three clients post requests, and the lanes of a server block answer one client each.
__device__ volatile int requests[4 * 32], replies[4 * 32];
__device__ int payloads[4 * 32];

__global__ void mailbox_server() {
  int t = threadIdx.x, b = blockIdx.x;
  for (int round = 1; round <= 3; round++) {
    int polls = 0;
    if (b == 0 && t >= 1 && t < 4) {
      while (requests[t * 32] != round && polls < 100000) polls++;
      __threadfence();
      replies[t * 32] = payloads[t * 32] * 0 + round;
    } else if (b > 0) {
      payloads[b * 32 + t] = round + t;
      __threadfence();
      __syncwarp();
      if (t == 0) requests[b * 32] = round;
      while (replies[b * 32] != round && polls < 100000) polls++;
    }
  }
}
