// litmus: launch named_barriers<<<1, 128>>>()
// Two warps fill a shared buffer and two drain it, eight times, by named barriers.
__device__ int input[512];
__device__ int output[64];

__global__ void named_barriers() {
  __shared__ int buffer[64];
  int t = threadIdx.x % 64, sum = 0;
  for (int round = 0; round < 8; round++) {
    if (threadIdx.x < 64) {
      int value = input[round * 64 + t];
      asm volatile("bar.sync 1, 128;" ::: "memory");
      buffer[t] = value + round;
      asm volatile("bar.arrive 2, 128;" ::: "memory");
    } else {
      asm volatile("bar.arrive 1, 128;" ::: "memory");
      asm volatile("bar.sync 2, 128;" ::: "memory");
      sum += buffer[63 - t];
    }
  }
  if (threadIdx.x >= 64) output[t] = sum;
}
