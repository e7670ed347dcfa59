// litmus: launch sum<<<3, 1>>>()
// litmus: forall (total == 6)
__device__ int part[3], total;
__device__ unsigned tickets;

__global__ void sum() {
  part[blockIdx.x] = blockIdx.x + 1;
  __threadfence();
  if (atomicAdd(&tickets, 1) == 2) {
    __threadfence();
    total = part[0] + part[1] + part[2];
  }
}
