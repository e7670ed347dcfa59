// litmus: launch relax_edges<<<2, 128>>>()
// Two rounds of Bellman-Ford by global atomicMin, with a barrier of the two blocks after each.
__device__ int distances[256], weights[512], arrived;

__global__ void relax_edges() {
  int id = blockIdx.x * 128 + threadIdx.x;
  for (int round = 1; round <= 2; round++) {
    int own = __ldcg(&distances[id]);
    for (int k = 0; k < 2; k++) {
      int to = (id * 2 + k + 1) % 256, through = own + weights[id * 2 + k] - id % 3;
      if (through < __ldcg(&distances[to])) atomicMin(&distances[to], through);
    }
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
      atomicAdd(&arrived, 1);
      for (int polls = 0; atomicOr(&arrived, 0) < 2 * round && polls < 100000; polls++) {}
    }
    __syncthreads();
  }
}
