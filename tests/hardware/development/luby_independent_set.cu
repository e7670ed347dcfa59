// litmus: launch luby_independent_set<<<10, 512>>>(int[5120])
// Each block finds a maximal independent set of its graph by rounds of random priorities.
__global__ void luby_independent_set(int *chosen) {
  __shared__ unsigned priority[512];
  __shared__ bool member[512];
  const int hops[6] = {1, 511, 19, 493, 130, 382};
  int v = threadIdx.x, id = blockIdx.x * 512 + v;
  bool open = true;
  member[v] = false;
  for (int round = 0; round < 32; round++) {
    unsigned h = (id + round * 7919) * 2654435761u;
    h = (h ^ h >> 15) * 2246822519u;
    unsigned own = priority[v] = open ? (h & ~1023u) | 512 | v : 0;
    __syncthreads();
    if (open) {
      bool wins = true;
      for (int e = 0; e < 6; e++) wins &= own > priority[(v + hops[e]) % 512];
      member[v] = wins;
      open = !wins;
    }
    __syncthreads();
    for (int e = 0; e < 6 && open; e++) open = !member[(v + hops[e]) % 512];
    if (!__syncthreads_or(open)) break;
  }
  chosen[id] = member[v];
}
