// litmus: launch shared_heap<<<1, 96>>>()
// Three warps push keys on one binary heap in shared memory, under a test-and-set lock.
__device__ int output[16];

__global__ void shared_heap() {
  __shared__ int lock;
  __shared__ volatile int heap[16], size;
  int t = threadIdx.x;
  if (t == 0) lock = size = 0;
  __syncthreads();
  if (t % 32 == 0)
    for (int i = 0; i < 4; i++) {
      int key = (t + i * 45) % 37;
      for (int polls = 0; atomicExch(&lock, 1) && polls < 100000; polls++) {}
      __threadfence_block();
      int at = size + 1;
      size = at;
      for (; at > 1 && heap[at / 2] > key; at /= 2) heap[at] = heap[at / 2];
      heap[at] = key;
      __threadfence_block();
      atomicExch(&lock, 0);
    }
  __syncthreads();
  if (t >= 1 && t <= 12) output[t] = heap[t];
}
