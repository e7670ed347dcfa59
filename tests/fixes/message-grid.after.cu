// litmus: launch pass<<<2,1>>>()
// litmus: forall (seen == 0 || seen == 43)
__device__ int data, seen;
__device__ volatile int flag;

__global__ void pass() {
  if (blockIdx.x==0) {
    data = 42;
    __nv_atomic_store_n((unsigned *)&flag, 1, __NV_ATOMIC_RELEASE, __NV_THREAD_SCOPE_DEVICE);
  } else if (blockIdx.x==1) {
    int up = __nv_atomic_load_n((unsigned *)&flag, __NV_ATOMIC_ACQUIRE, __NV_THREAD_SCOPE_DEVICE);
    if (up) seen = data + 1;
  }
}
