// litmus: launch work_stealing<<<1, 128>>>()
// Warps take jobs from their own shared queues, and then from their neighbours'.
__device__ int output[128];

__global__ void work_stealing() {
  __shared__ int left[4], jobs[4][12];
  int t = threadIdx.x, lane = t % 32, warp = t / 32, sum = 0;
  if (lane == 0) left[warp] = 4 * warp;
  if (lane < 12) jobs[warp][lane] = t;
  __syncthreads();
  for (int victim = warp, empty = 0; empty < 4;) {
    int at = 0;
    if (lane == 0) at = atomicSub(&left[victim], 1);
    at = __shfl_sync(~0u, at, 0);
    if (at > 0) {
      int job = jobs[victim][at - 1];
      for (int k = 0; k < 8; k++) sum = sum * job + (sum >> 3) + lane;
    } else {
      victim = (victim + 1) % 4;
      empty++;
    }
  }
  output[t] = sum;
}
