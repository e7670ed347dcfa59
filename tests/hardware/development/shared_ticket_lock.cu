// litmus: launch shared_ticket_lock<<<1, 256>>>()
// Eight warps each take a ticket lock in shared memory twice, and update a row under it.
__device__ int output[32];

__global__ void shared_ticket_lock() {
  __shared__ int next, row[32];
  __shared__ volatile int serving;
  int lane = threadIdx.x % 32;
  row[lane] = serving = next = 0;
  __syncthreads();
  for (int round = 0; round < 2; round++) {
    int ticket = 0;
    if (lane == 0) ticket = atomicAdd(&next, 1);
    ticket = __shfl_sync(~0u, ticket, 0);
    for (int polls = 0; serving != ticket && polls < 100000; polls++) {}
    __threadfence_block();
    row[lane] = row[lane] * 3 + ticket;
    __threadfence_block();
    __syncwarp();
    if (lane == 0) serving = ticket + 1;
  }
  __syncthreads();
  if (threadIdx.x < 32) output[lane] = row[lane];
}
