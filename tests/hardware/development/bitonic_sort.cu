// litmus: launch bitonic_sort<<<1, 128>>>()
// A bitonic sort of 128 keys in shared memory, with a barrier after each exchange.
__device__ int keys[128];

__global__ void bitonic_sort() {
  __shared__ int cells[128];
  int t = threadIdx.x;
  cells[t] = keys[t] + t * 37 % 128;
  __syncthreads();
  for (int size = 2; size <= 128; size *= 2) {
    for (int stride = size / 2; stride > 0; stride /= 2) {
      int other = t ^ stride;
      if (other > t) {
        int low = cells[t], high = cells[other];
        if ((low > high) == ((t & size) == 0)) {
          cells[t] = high;
          cells[other] = low;
        }
      }
      __syncthreads();
    }
  }
  keys[t] = cells[t];
}
