// litmus: launch two_phase_commit<<<25, 64>>>()
// A coordinator block gathers votes from 24 shards, which apply their staged rows once it says commit.
#include <cuda/atomic>
using Word = cuda::atomic_ref<int, cuda::thread_scope_device>;
__device__ int stock[24][64], votes[24], decision;

__global__ void two_phase_commit() {
  __shared__ int verdict;
  int t = threadIdx.x, shard = blockIdx.x - 1;
  for (int txn = 1; txn <= 3; txn++) {
    if (shard < 0) {
      int vote = 2 * txn + 1;
      if (t < 24)
        for (int polls = 0; polls < 100000; polls++)
          if ((vote = Word(votes[t]).load(cuda::memory_order_acquire)) >= 2 * txn) break;
      int agreed = __syncthreads_and(vote & 1) != 0;
      if (t == 0) Word(decision).store(2 * txn + agreed, cuda::memory_order_release);
      continue;
    }
    int staged = stock[shard][t] + (txn == 2 ? 100 - t - 2 * shard - 8 : 5);
    int valid = __syncthreads_and(staged >= 0) != 0;
    if (t == 0) {
      Word(votes[shard]).store(2 * txn + valid, cuda::memory_order_release);
      int seen = 0;
      for (int polls = 0; seen < 2 * txn && polls < 100000; polls++)
        seen = Word(decision).load(cuda::memory_order_acquire);
      verdict = seen & 1;
    }
    __syncthreads();
    if (verdict) stock[shard][t] = staged;
  }
}
