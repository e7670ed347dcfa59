// litmus: launch cohort_lock<<<4, 128>>>()
// Warps take turns inside a block, and the block holds the global lock until its whole cohort has gone.
__device__ int global_lock;
__device__ volatile float model[32];

__global__ void cohort_lock() {
  __shared__ int tickets;
  __shared__ volatile int serving;
  int lane = threadIdx.x % 32, ticket = 0;
  if (threadIdx.x == 0) tickets = 0, serving = 0;
  __syncthreads();
  float sample = 0.01f * threadIdx.x + blockIdx.x;
  if (lane == 0) {
    ticket = atomicAdd(&tickets, 1);
    for (int polls = 0; serving != ticket && polls < 100000; polls++) {}
    __threadfence_block();
    if (ticket == 0) {
      for (int polls = 0; polls < 100000 && atomicCAS(&global_lock, 0, 1); polls++) __nanosleep(40);
      __threadfence();
    }
  }
  __syncwarp();
  model[lane] = 0.9f * model[lane] + 0.1f * sample;
  __syncwarp();
  if (lane != 0) return;
  if (ticket == 3) {
    __threadfence();
    atomicExch(&global_lock, 0);
  } else {
    __threadfence_block();
    serving = ticket + 1;
  }
}
