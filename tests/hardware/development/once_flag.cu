// litmus: launch once_flag<<<10, 128>>>()
// The block that wins a flag builds a table, and the others sleep and poll until it is ready.
__device__ int state, table[128], output[1280];

__global__ void once_flag() {
  __shared__ int builds;
  if (threadIdx.x == 0) builds = atomicCAS(&state, 0, 1) == 0;
  __syncthreads();
  if (builds) {
    table[threadIdx.x] = threadIdx.x * threadIdx.x;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) atomicExch(&state, 2);
  } else {
    if (threadIdx.x == 0) {
      for (int polls = 0; atomicAdd(&state, 0) != 2 && polls < 100000; polls++) __nanosleep(50);
      __threadfence();
    }
    __syncthreads();
  }
  output[blockIdx.x * 128 + threadIdx.x] = table[127 - threadIdx.x];
}
