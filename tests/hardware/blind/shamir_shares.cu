// litmus: launch shamir_shares<<<5, 32>>>(unsigned[160], unsigned[800], int[25], unsigned[160])
// Five parties deal polynomial secret shares to each other by release stores and add up those they acquire.
#include <cuda/atomic>

using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;

__global__ void shamir_shares(const unsigned *secrets, unsigned *shares, int *dealt, unsigned *totals) {
  const unsigned prime = 65521;
  int lane = threadIdx.x, me = blockIdx.x;
  unsigned at = me * 32 + lane, secret = (secrets[at] + at) % prime;
  unsigned linear = at * 2654435761u % prime, square = at * 2246822519u % prime, total = 0;
  for (int to = 0; to < 5; to++) {
    unsigned x = to + 1;
    shares[(to * 5 + me) * 32 + lane] = ((square * x + linear) * x + secret) % prime;
    __syncwarp();
    if (lane == 0) Flag(dealt[to * 5 + me]).store(1, cuda::memory_order_release);
  }
  for (int from = 0; from < 5; from++) {
    Flag flag(dealt[me * 5 + from]);
    for (int polls = 0; !flag.load(cuda::memory_order_acquire) && polls < 100000; polls++) {}
    total = (total + shares[(me * 5 + from) * 32 + lane]) % prime;
  }
  totals[at] = total;
}
