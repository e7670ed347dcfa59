// litmus: launch pointer_jumping<<<1, 128>>>()
// Ranks a linked list by pointer jumping, until a barrier counts no live link.
__device__ int ranks[128];

__global__ void pointer_jumping() {
  __shared__ int next[128], rank[128];
  int t = threadIdx.x, node = t * 37 % 128;
  next[node] = t == 127 ? -1 : (node + 37) % 128;
  rank[node] = t != 127;
  __syncthreads();
  while (__syncthreads_count(next[t] >= 0)) {
    int to = next[t], further = -1, more = 0;
    if (to >= 0) further = next[to], more = rank[to];
    __syncthreads();
    next[t] = further;
    rank[t] += more;
  }
  ranks[t] = rank[t];
}
