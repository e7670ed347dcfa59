// litmus: launch tile_probing<<<10, 128>>>(3)
// Tiles of eight threads insert 64-bit keys into a global table, probing one bucket at a time.
#include <cooperative_groups.h>
#include <cuda/atomic>
namespace cg = cooperative_groups;

using Slot = cuda::atomic_ref<unsigned long long, cuda::thread_scope_device>;
__device__ unsigned long long table[97 * 8];

__global__ void tile_probing(int keys) {
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  int group = blockIdx.x * 16 + tile.meta_group_rank();
  for (int k = 0; k < keys; k++) {
    unsigned long long key = (group * keys + k + 1) * 0x9e3779b97f4a7c15ull;
    unsigned bucket = (key ^ key >> 29) % 97;
    for (int probes = 0; probes < 1000; probes++) {
      Slot slot(table[bucket * 8 + tile.thread_rank()]);
      unsigned long long seen = slot.load(cuda::memory_order_relaxed);
      if (tile.any(seen == key)) break;
      unsigned empty = tile.ballot(seen == 0);
      if (!empty) {
        bucket = (bucket + 1) % 97;
        continue;
      }
      int leader = __ffs(empty) - 1, placed = 0;
      if (tile.thread_rank() == leader)
        placed = slot.compare_exchange_strong(seen, key, cuda::memory_order_relaxed);
      if (tile.shfl(placed, leader)) break;
    }
  }
}
