// litmus: launch early_verdict<<<8, 128>>>(int[4096], int[4096], 4096)
// Blocks compare two arrays a tile at a time, and stop once any block has raised a flag.
__device__ volatile int differs;

__global__ void early_verdict(const int *left, const int *right, int n) {
  for (int i = blockIdx.x * 128 + threadIdx.x; i < n; i += gridDim.x * 128) {
    bool unequal = left[i] != right[i] + (i == 3333);
    if (unequal) differs = 1;
    if (__syncthreads_or(unequal || (threadIdx.x == 0 && differs))) return;
  }
}
