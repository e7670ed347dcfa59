// litmus: launch strided_dot<<<4, 128>>>(5000)
// A dot product by a grid-stride loop of unknown length, warp reductions and a global atomic.
__device__ int a[5000], b[5000];
__device__ int result;

__global__ void strided_dot(int n) {
  int sum = 0;
  for (int i = blockIdx.x * 128 + threadIdx.x; i < n; i += 512) sum += a[i] * b[i] + 1;
  sum = __reduce_add_sync(~0u, sum);
  if (threadIdx.x % 32 == 0) atomicAdd(&result, sum);
}
