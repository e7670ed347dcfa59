// litmus: launch spill_queue<<<4, 128>>>()
// Survivors go to a queue in shared memory, which is flushed to a global one with a single atomic.
__device__ int input[1536], queue[1536], length;

__global__ void spill_queue() {
  __shared__ int own[128], count, base;
  int t = threadIdx.x;
  for (int round = 0; round < 3; round++) {
    if (t == 0) count = 0;
    __syncthreads();
    int at = (round * 4 + blockIdx.x) * 128 + t, value = input[at] + (at * 73 >> 4);
    if (value & 2) own[atomicAdd(&count, 1)] = value;
    __syncthreads();
    if (t == 0) base = atomicAdd(&length, count);
    __syncthreads();
    if (t < count) queue[base + t] = own[t];
    __syncthreads();
  }
}
