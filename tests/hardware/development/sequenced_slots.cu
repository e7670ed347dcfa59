// litmus: launch sequenced_slots<<<8, 32>>>(3)
// Four blocks send rows to four others through a ring whose slots each carry a turn number.
#include <cuda/atomic>

using Counter = cuda::atomic<unsigned, cuda::thread_scope_device>;
__device__ Counter head, tail, turns[4];
__device__ int2 rows[4][32];
__device__ long long totals[128];

__global__ void sequenced_slots(int messages) {
  int lane = threadIdx.x;
  bool sender = blockIdx.x < 4;
  long long sum = 0;
  for (int m = 0; m < messages; m++) {
    unsigned ticket = 0;
    if (lane == 0) ticket = (sender ? tail : head).fetch_add(1, cuda::memory_order_relaxed);
    ticket = __shfl_sync(~0u, ticket, 0);
    unsigned slot = ticket % 4, turn = ticket / 4 * 2 + !sender;
    if (lane == 0)
      for (int polls = 0; turns[slot].load(cuda::memory_order_acquire) != turn && polls < 100000; polls++) {}
    __syncwarp();
    if (sender) {
      rows[slot][lane] = make_int2(ticket + 1, lane * m);
    } else {
      int2 row = rows[slot][lane];
      sum += (long long)row.x * row.y;
    }
    __syncwarp();
    if (lane == 0) turns[slot].store(turn + 1, cuda::memory_order_release);
  }
  if (!sender) totals[(blockIdx.x - 4) * 32 + lane] = sum;
}
