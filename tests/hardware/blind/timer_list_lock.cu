// litmus: launch timer_list_lock<<<1, 160>>>(int[20])
// Warp leaders insert timers into a sorted linked list under a shared lock, and one thread then fires them.
__global__ void timer_list_lock(int *fired) {
  __shared__ int lock, next[21], deadline[21];
  int t = threadIdx.x, warp = t / 32;
  if (t == 0) lock = 0, next[0] = 0;
  __syncthreads();
  if (t % 32 == 0)
    for (int round = 0; round < 4; round++) {
      int node = 1 + warp * 4 + round, due = round * 64 + (node * 2654435761u >> 25);
      bool held = false;
      for (int polls = 0; !held && polls < 100000; polls++) held = atomicCAS(&lock, 0, 1) == 0;
      if (!held) break;
      __threadfence_block();
      int before = 0, after = next[0];
      for (int hops = 0; hops < 20 && after && deadline[after] <= due; hops++) {
        before = after;
        after = next[after];
      }
      deadline[node] = due;
      next[node] = after;
      next[before] = node;
      __threadfence_block();
      atomicExch(&lock, 0);
    }
  __syncthreads();
  if (t == 0)
    for (int i = 0, node = next[0]; i < 20 && node; i++, node = next[node]) fired[i] = node;
}
