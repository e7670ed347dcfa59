// litmus: launch run_lengths<<<1, 256>>>()
// Heads of runs are flagged, counted by ballots across the block, and written out.
__device__ int input[257], starts[256], runs;

__global__ void run_lengths() {
  __shared__ int counts[8];
  int t = threadIdx.x, lane = t & 31, warp = t >> 5;
  bool head = input[t + 1] + t * t / 300 != input[t] + (t - 1) * (t - 1) / 300;
  unsigned heads = __ballot_sync(~0u, head);
  if (lane == 0) counts[warp] = __popc(heads);
  __syncthreads();
  if (t == 0) {
    int sum = 0;
    for (int w = 0; w < 8; w++) {
      int own = counts[w];
      counts[w] = sum;
      sum += own;
    }
    runs = sum;
  }
  __syncthreads();
  if (head) starts[counts[warp] + __popc(heads << (31 - lane)) - 1] = t;
}
