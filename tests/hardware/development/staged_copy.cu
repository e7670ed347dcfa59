// litmus: launch staged_copy<<<1, 128>>>(int[2048], int[2048])
// A tile is loaded by a strided loop, reversed in shared memory, and stored.
__global__ void staged_copy(const int *__restrict__ input, int *__restrict__ output) {
  __shared__ int tile[1024];
  for (int base = 0; base < 2048; base += 1024) {
    for (int i = threadIdx.x; i < 1024; i += 128) tile[i] = input[base + i];
    __syncthreads();
    for (int i = threadIdx.x; i < 1024; i += 128) output[base + i] = tile[1023 - i];
    __syncthreads();
  }
}
