// litmus: launch range_thieves<<<4, 64>>>(float[2048])
// Blocks take chunks from the front of their own range, then steal from the back of the others'.
__device__ unsigned long long ranges[4] = {
  14ull << 32, 17ull << 32 | 14, 26ull << 32 | 17, 28ull << 32 | 26};

__device__ int take(int from, bool own) {
  unsigned long long seen = *(volatile unsigned long long *)&ranges[from];
  for (int tries = 0; tries < 100000; tries++) {
    unsigned first = seen, last = seen >> 32;
    if (first >= last) break;
    unsigned long long was = atomicCAS(&ranges[from], seen, own ? seen + 1 : seen - (1ull << 32));
    if (was == seen) return own ? first : last - 1;
    seen = was;
  }
  return -1;
}

__global__ void range_thieves(float *data) {
  __shared__ int chunk;
  for (int hop = 0; hop < 4;) {
    if (threadIdx.x == 0) chunk = take((blockIdx.x + hop) % 4, hop == 0);
    __syncthreads();
    int job = chunk;
    if (job < 0) hop++;
    else data[job * 64 + threadIdx.x] = log1pf(expf(data[job * 64 + threadIdx.x] + 0.1f * job));
    __syncthreads();
  }
}
