// litmus: launch hand_over<<<2, 1>>>()
// litmus: forall (seen == 42)
__device__ int data, seen;
__device__ volatile int flag;

__device__ void send(int value)
{
    data = value;
    __threadfence_block();
    flag = 1;
}

__device__ int receive()
{
    while (flag == 0) {}
    __threadfence_block();
    return data;
}

__global__ void hand_over()
{
    if (blockIdx.x == 0) send(42);
    else seen = receive();
}
