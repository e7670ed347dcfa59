// litmus: launch shared_histogram<<<2, 128>>>()
// A histogram by shared atomics, four lanes to a bin, merged by global atomics.
__device__ int input[2048];
__device__ int bins[32];

__global__ void shared_histogram() {
  __shared__ int own[32];
  int t = threadIdx.x;
  if (t < 32) own[t] = 0;
  __syncthreads();
  for (int i = 0; i < 8; i++) {
    int value = input[(blockIdx.x * 8 + i) * 128 + t];
    atomicAdd(&own[(value + t / 4 + i) % 32], value + 2);
  }
  __syncthreads();
  if (t < 32) atomicAdd(&bins[t], own[t]);
}
