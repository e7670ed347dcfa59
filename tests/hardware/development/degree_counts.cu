// litmus: launch degree_counts<<<24, 256>>>(int[6144], int[512])
// Edges add to the degrees of both their ends, and the last block to finish sums a few.
__device__ unsigned finished;
__device__ int result;

__global__ void degree_counts(const int *edges, int *degrees) {
  __shared__ bool last;
  int id = blockIdx.x * 256 + threadIdx.x, edge = edges[id] + id;
  atomicAdd(&degrees[edge / 12], 1);
  atomicAdd(&degrees[edge * 31 % 512], 1);
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) last = atomicInc(&finished, 23) == 23;
  __syncthreads();
  if (last && threadIdx.x < 32) result = __reduce_add_sync(~0u, __ldcg(&degrees[threadIdx.x]));
}
