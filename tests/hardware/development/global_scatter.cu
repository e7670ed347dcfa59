// litmus: launch global_scatter<<<16, 128>>>()
// Every thread takes a ticket from one of 64 global counters and writes to its bucket.
__device__ int counters[64];
__device__ int buckets[64 * 128];

__global__ void global_scatter() {
  for (int i = 0; i < 2; i++) {
    int id = (blockIdx.x * 2 + i) * 128 + threadIdx.x, bucket = id * 13 / 4 % 64;
    buckets[bucket * 128 + atomicAdd(&counters[bucket], 1)] = id;
  }
}
