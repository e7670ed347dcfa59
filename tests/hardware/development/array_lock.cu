// litmus: launch array_lock<<<5, 1>>>()
// Anderson's lock: a ticket names the slot to spin on, and the holder opens the next slot.
__device__ unsigned tickets;
__device__ volatile int open[8 * 32] = {1};
__device__ int history[16], length;

__global__ void array_lock() {
  for (int round = 0; round < 2; round++) {
    unsigned slot = atomicInc(&tickets, 7);
    for (int polls = 0; !open[slot * 32] && polls < 100000; polls++) {}
    open[slot * 32] = 0;
    __threadfence();
    history[length++] = blockIdx.x;
    __threadfence();
    open[(slot + 1) % 8 * 32] = 1;
  }
}
