// litmus: launch reader_writer<<<5, 1>>>()
// Four readers and a writer share a record under a reader-writer lock.
__device__ int holders;
__device__ int record[2], output[5];

__global__ void reader_writer() {
  for (int round = 0; round < 3; round++) {
    int tries = 0;
    if (blockIdx.x == 0) {
      atomicAdd(&holders, 1024);
      while (*(volatile int *)&holders != 1024 && tries < 100000) tries++;
      __threadfence();
      record[0]++, record[1]--;
      __threadfence();
      atomicSub(&holders, 1024);
    } else {
      while (atomicAdd(&holders, 1) >= 1024 && tries < 100000) {
        atomicSub(&holders, 1);
        while (*(volatile int *)&holders >= 1024 && tries < 100000) tries++;
      }
      __threadfence();
      output[blockIdx.x] += record[0] + record[1];
      __threadfence();
      atomicSub(&holders, 1);
    }
  }
}
