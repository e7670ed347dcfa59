// litmus: launch union_find<<<1, 64>>>()
// Threads join the sets of their edges' ends, by compare-and-swap on shared parents.
__device__ int labels[128];

__device__ int root_of(volatile int *parent, int node) {
  for (int hops = 0; parent[node] != node && hops < 128; hops++) node = parent[node];
  return node;
}

__global__ void union_find() {
  __shared__ int parent[128];
  int t = threadIdx.x;
  parent[t] = t;
  parent[t + 64] = t + 64;
  __syncthreads();
  int a = 2 * t, b = (t * 22 + 5) % 128 / 3;
  for (int tries = 0; tries < 128; tries++) {
    a = root_of(parent, a);
    b = root_of(parent, b);
    if (a == b || atomicCAS(&parent[max(a, b)], max(a, b), min(a, b)) == max(a, b)) break;
  }
  __syncthreads();
  labels[t] = root_of(parent, t);
  labels[t + 64] = root_of(parent, t + 64);
}
