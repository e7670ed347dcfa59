// litmus: launch pass<<<2,1>>>()
// litmus: forall (seen == 0 || seen == 43)
__device__ int data, seen;
__device__ volatile int flag;

__global__ void pass() {
  if (blockIdx.x==0) {
    data = 42;
    __threadfence_system();
    flag = 1;
  } else if (blockIdx.x==1) {
    int up = flag;
    __threadfence_system();
    if (up) seen = data + 1;
  }
}
