// litmus: launch ticket_lock<<<4, 1>>>()
// Four blocks each take a ticket lock three times and increment a counter.
__device__ int next_ticket;
__device__ volatile int serving;
__device__ int result;

__global__ void ticket_lock() {
  for (int round = 0; round < 3; round++) {
    int ticket = atomicAdd(&next_ticket, 1);
    int polls = 0;
    while (serving != ticket && polls < 100000) polls++;
    __threadfence();
    result = result + 1;
    __threadfence();
    serving = ticket + 1;
  }
}
