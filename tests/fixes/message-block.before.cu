// litmus: launch pass<<<1,64>>>()
// litmus: forall (seen == 0 || seen == 43)
__device__ int data, seen;
__device__ volatile int flag;

__global__ void pass() {
  if (threadIdx.x==0) {
    data = 42;
    __threadfence_system();
    flag = 1;
  } else if (threadIdx.x==32) {
    int up = flag;
    __threadfence_system();
    if (up) seen = data + 1;
  }
}
