// litmus: launch libraries<<<2, 64>>>(int[4096], 3, int[64])
// What the toolkit's libraries, a call, a local array and a jump table compile to.
#include <cstdio>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/semaphore>

struct Nine { int values[9]; };
__device__ unsigned digests[128];
__device__ cuda::counting_semaphore<cuda::thread_scope_device> turn{1};
__device__ cuda::atomic<unsigned char, cuda::thread_scope_device> small;
__device__ cuda::atomic<float, cuda::thread_scope_device> real;

__device__ __noinline__ int walk(Nine nine, int t, int *own) {
  int sum = 0;
  for (int k = 0; k < t % 5; k++) sum += k & 1 ? nine.values[(t + k) % 9] : own[k];
  __syncwarp();
  return sum;
}

__global__ void libraries(int *buffer, int n, const int *__restrict__ fixed) {
  using Scan = cub::BlockScan<unsigned, 64>;
  using Sort = cub::BlockRadixSort<unsigned, 64, 2>;
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ Scan::TempStorage scanning;
  __shared__ Sort::TempStorage sorting;
  __shared__ int tile[64];
  int t = threadIdx.x, own[40];
  if (t == 0) init(&barrier, 64), turn.acquire(), buffer[4000]++, turn.release(), small++, real.fetch_add(1);
  __syncthreads();
  if (n == 77) printf("%d\n", t);
  Nine nine;
  for (int i = 0; i < 40; i++) own[i] = i * t, nine.values[i % 9] = t + i;
  own[t * n % 40] = 5;
  unsigned h = walk(nine, t, own) + own[(t + n) % 40] + fixed[t] + __ldlu(buffer + t);
  switch ((t * 7 + n) % 11) {
  case 0: h *= 3, buffer[t + 64] = 1; break;
  case 1: h ^= buffer[t + 500]; break;
  case 2: h += __popc(h); break;
  case 3: h /= n; break;
  case 4: h *= h; break;
  case 5: h <<= n; break;
  case 6: h -= fixed[t / 2]; break;
  case 7: h %= n; break;
  case 8: h += own[t % 40]; break;
  case 9: h = ~h;
  }
  unsigned keys[2] = {h, 0};
  Scan(scanning).ExclusiveSum(h, keys[1]);
  Sort(sorting).Sort(keys);
  cuda::memcpy_async(tile + t, buffer + t + 2000, cuda::aligned_size_t<4>(4), barrier);
  barrier.arrive_and_wait();
  digests[blockIdx.x * 64 + t] = (keys[0] ^ keys[1] * 3) + tile[63 - t];
  t < 32 ? barrier.arrive_and_drop() : barrier.arrive_and_wait();
}
