// litmus: launch frontier_search<<<1, 128>>>()
// A breadth-first search of a small graph, with its frontiers in shared memory.
__device__ int depth[256];

__global__ void frontier_search() {
  __shared__ int seen[256], queue[2][256], size[2];
  int t = threadIdx.x;
  seen[t] = t == 0;
  seen[t + 128] = 0;
  if (t == 0) queue[0][0] = size[1] = 0, size[0] = 1;
  __syncthreads();
  for (int level = 0; level < 64; level++) {
    int now = level % 2, count = size[now];
    if (count == 0) break;
    for (int i = t; i < count; i += 128) {
      int node = queue[now][i];
      depth[node] = level;
      for (int edge = 1; edge <= 3; edge++) {
        int next = (node * 3 + edge) % 256;
        if (atomicExch(&seen[next], 1) == 0) queue[1 - now][atomicAdd(&size[1 - now], 1)] = next;
      }
    }
    __syncthreads();
    if (t == 0) size[now] = 0;
    __syncthreads();
  }
}
