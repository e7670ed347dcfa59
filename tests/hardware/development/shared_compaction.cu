// litmus: launch shared_compaction<<<1, 256>>>()
// Odd threads claim slots of a shared list with one counter, and the list is written out.
__device__ int input[1024];
__device__ int output[512];

__global__ void shared_compaction() {
  __shared__ int list[512];
  __shared__ int length;
  int t = threadIdx.x;
  if (t == 0) length = 0;
  __syncthreads();
  for (int i = 0; i < 4; i++) {
    int value = input[i * 256 + t] + t;
    if (value % 2 == 1) list[atomicAdd(&length, 1)] = value;
  }
  __syncthreads();
  for (int i = t; i < length; i += 256) output[i] = list[i];
}
