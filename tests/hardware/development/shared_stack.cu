// litmus: launch shared_stack<<<1, 64>>>()
// Threads pop ranges from a shared stack, and push back the halves of those that are long.
__device__ int leaves;

__global__ void shared_stack() {
  __shared__ int stack[512], top;
  int t = threadIdx.x, found = 0;
  if (t == 0) stack[0] = 150, top = 1;
  __syncthreads();
  for (int rounds = 0; rounds < 1000; rounds++) {
    int size = top, length = t < size ? stack[size - 1 - t] : 0;
    if (size == 0) break;
    __syncthreads();
    if (t == 0) top = max(size - 64, 0);
    __syncthreads();
    if (length > 2) {
      int at = atomicAdd(&top, 2);
      stack[at] = length / 3;
      stack[at + 1] = length - length / 3 - 1;
    } else if (length > 0) {
      found++;
    }
    __syncthreads();
  }
  if (found) atomicAdd(&leaves, found);
}
