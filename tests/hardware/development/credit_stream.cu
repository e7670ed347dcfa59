// litmus: launch credit_stream<<<2, 128>>>()
// One block streams rows to another through two buffers, and sends only when it has a credit.
__device__ float buffers[2][128], output[128];
__device__ int counts[64];

__device__ void await(int *count, int least) {
  if (threadIdx.x == 0) {
    for (int polls = 0; atomicAdd(count, 0) < least && polls < 100000; polls++) {}
    __threadfence();
  }
  __syncthreads();
}

__device__ void signal(int *count) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(count, 1);
  }
}

__global__ void credit_stream() {
  float sum = 0;
  for (int i = 0; i < 6; i++) {
    if (blockIdx.x == 0) {
      if (i >= 2) await(&counts[32], i - 1);
      buffers[i % 2][threadIdx.x] = i;
    } else {
      await(&counts[0], i + 1);
      sum += buffers[i % 2][127 - threadIdx.x];
    }
    signal(&counts[blockIdx.x * 32]);
  }
  if (blockIdx.x == 1) output[threadIdx.x] = sum;
}
