// litmus: launch core_peeling<<<1, 512>>>(int[512])
// Peels a triangulated 16 by 32 mesh down to its 3-core, recording the round in which each vertex fell.
__global__ void core_peeling(int *fell) {
  __shared__ int degree[512];
  const int dx[6] = {1, -1, 0, 0, 1, -1}, dy[6] = {0, 0, 1, -1, 1, -1};
  int v = threadIdx.x, x = v % 32, y = v / 32, edges = 0, when = 0;
  for (int e = 0; e < 6; e++) {
    unsigned nx = x + dx[e], ny = y + dy[e], u = ny * 32 + nx;
    unsigned id = min(u, (unsigned)v) * 512 + max(u, (unsigned)v);
    id *= 2654435761u;
    if (nx < 32 && ny < 16 && (id ^ id >> 15) % 10 < 7) edges |= 1 << e;
  }
  degree[v] = __popc(edges);
  for (int round = 1; round <= 512; round++) {
    __syncthreads();
    bool falls = !when && degree[v] < 3;
    if (!__syncthreads_or(falls)) break;
    if (!falls) continue;
    when = round;
    for (int e = 0; e < 6; e++)
      if (edges >> e & 1) atomicSub(&degree[v + dy[e] * 32 + dx[e]], 1);
  }
  fell[v] = when;
}
