// The block that finishes last adds up the others' sums, without a fence after its ticket.
// litmus: launch total<<<3, 1>>>(partial)
// litmus: forall (result == 6)
__device__ int partial[3];
__device__ int result;
__device__ unsigned tickets;

__device__ bool is_last() {
    __threadfence();
    return atomicAdd(&tickets, 1) == gridDim.x - 1;
}

__global__ void total(int *sums) {
    sums[blockIdx.x] = blockIdx.x + 1;
    if (is_last()) {
        for (unsigned block = 0; block < gridDim.x; ++block) result += sums[block];
    }
}
