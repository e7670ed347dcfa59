// litmus: launch guarded_copy<<<3, 128>>>(float[1000], float[1000], 1000)
// Each thread loads three items under a bounds test, and the block rotates them through shared memory.
__global__ void guarded_copy(const float *input, float *output, int n) {
  __shared__ float tile[384];
  int first = blockIdx.x * 384;
  for (int k = 0; k < 3; k++) {
    int i = k * 128 + threadIdx.x;
    tile[i] = first + i < n ? input[first + i] : 0;
  }
  __syncthreads();
  for (int k = 0; k < 3; k++) {
    int i = k * 128 + threadIdx.x;
    if (first + i < n) output[first + i] = tile[(i + 5) % 384];
  }
}
