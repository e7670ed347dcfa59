// litmus: launch shortest_paths<<<1, 256>>>()
// Floyd-Warshall on sixteen nodes in shared memory.
__device__ int distances[256];

__global__ void shortest_paths() {
  __shared__ int d[16][16];
  int i = threadIdx.x / 16, j = threadIdx.x % 16;
  d[i][j] = distances[threadIdx.x] + (i * 7 + j * 13) % 23 + 1;
  __syncthreads();
  for (int k = 0; k < 16; k++) {
    int through = d[i][k] + d[k][j];
    __syncthreads();
    if (through < d[i][j]) d[i][j] = through;
    __syncthreads();
  }
  distances[threadIdx.x] = d[i][j];
}
