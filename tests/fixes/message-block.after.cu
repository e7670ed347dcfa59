// litmus: launch pass<<<1,64>>>()
// litmus: forall (seen == 0 || seen == 43)
__device__ int data, seen;
__device__ volatile int flag;

__global__ void pass() {
  if (threadIdx.x==0) {
    data = 42;
    __nv_atomic_store_n((unsigned *)&flag, 1, __NV_ATOMIC_RELEASE, __NV_THREAD_SCOPE_BLOCK);
  } else if (threadIdx.x==32) {
    int up = __nv_atomic_load_n((unsigned *)&flag, __NV_ATOMIC_ACQUIRE, __NV_THREAD_SCOPE_BLOCK);
    if (up) seen = data + 1;
  }
}
