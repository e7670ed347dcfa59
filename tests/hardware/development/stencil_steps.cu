// litmus: launch stencil_steps<<<1, 512>>>()
// Sixteen steps of a three-point stencil between two shared buffers, a barrier after each.
__device__ float field[512];

__global__ void stencil_steps() {
  __shared__ float cells[2][512];
  int t = threadIdx.x;
  cells[0][t] = field[t];
  __syncthreads();
  for (int step = 0; step < 16; step++) {
    const float *old = cells[step % 2];
    cells[1 - step % 2][t] = 0.25f * (old[(t + 511) % 512] + old[(t + 1) % 512]) + 0.5f * old[t];
    __syncthreads();
  }
  field[t] = cells[0][t];
}
