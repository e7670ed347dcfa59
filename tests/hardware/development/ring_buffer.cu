// litmus: launch ring_buffer<<<2, 1>>>()
// One block sends twelve items to another through a ring of four slots.
__device__ int slots[4];
__device__ volatile int head;
__device__ volatile int tail;
__device__ int result;

__global__ void ring_buffer() {
  int sum = 0;
  for (int i = 0; i < 12; i++) {
    int polls = 0;
    if (blockIdx.x == 0) {
      while (i - head >= 4 && polls < 100000) polls++;
      __threadfence();
      slots[i % 4] = i;
      __threadfence();
      tail = i + 1;
    } else {
      while (tail <= i && polls < 100000) polls++;
      __threadfence();
      sum += slots[i % 4];
      __threadfence();
      head = i + 1;
    }
  }
  if (blockIdx.x == 1) result = sum;
}
