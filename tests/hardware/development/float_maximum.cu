// litmus: launch float_maximum<<<4, 64>>>()
// Each warp's lane 0 raises a global float maximum by a loop of compare-and-swap.
__device__ float input[256];
__device__ int top;

__global__ void float_maximum() {
  int id = blockIdx.x * 64 + threadIdx.x;
  float value = input[id] + id * 53 % 251;
  for (int step = 16; step > 0; step /= 2) value = fmaxf(value, __shfl_down_sync(~0u, value, step));
  if (threadIdx.x % 32 == 0) {
    int old = top, assumed, tries = 0;
    do {
      assumed = old;
      old = atomicCAS(&top, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
    } while (assumed != old && ++tries < 10000);
  }
}
