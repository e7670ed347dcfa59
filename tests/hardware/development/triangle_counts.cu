// litmus: launch triangle_counts<<<3, 128>>>(u64[1])
// Threads count a graph's triangles by intersecting sorted neighbour lists of uneven length.
__global__ void triangle_counts(unsigned long long *total) {
  __shared__ short neighbours[128][13];
  __shared__ int degrees[128];
  int v = threadIdx.x, degree = 0, found = 0;
  unsigned seed = (blockIdx.x * 128 + v) * 2654435761u;
  for (int u = v + 1; u < 128 && degree < 3 + v % 8; u += 1 + (seed >> 30)) {
    neighbours[v][degree++] = u;
    seed = seed * 1664525u + 1013904223u;
  }
  degrees[v] = degree;
  __syncthreads();
  for (int e = 0; e < degree; e++) {
    int u = neighbours[v][e], length = degrees[u];
    for (int i = e + 1, j = 0; i < degree && j < length;) {
      int a = neighbours[v][i], b = neighbours[u][j];
      found += a == b;
      i += a <= b;
      j += b <= a;
    }
  }
  found = __reduce_add_sync(~0u, found);
  if (v % 32 == 0) atomicAdd(total, (unsigned long long)found);
}
