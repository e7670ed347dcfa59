// litmus: launch enter<<<2, 1>>>()
// litmus: forall (saw[0] == 1 || saw[1] == 1)
__device__ volatile int wants[64];
__device__ int saw[2];

__global__ void enter() {
  int me = blockIdx.x;
  wants[32 * me] = 1;
  __threadfence_system();
  saw[me] = wants[32 * (1 - me)];
}
