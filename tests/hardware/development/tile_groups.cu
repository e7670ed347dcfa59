// litmus: launch tile_groups<<<1, 128>>>()
// Tiles of eight lanes reduce and scan their rows with cooperative groups.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;
__device__ float rows[512];

__global__ void tile_groups() {
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  for (int i = 0; i < 4; i++) {
    float value = rows[i * 128 + threadIdx.x] + threadIdx.x;
    float top = cg::reduce(tile, value, cg::greater<float>());
    rows[i * 128 + threadIdx.x] = cg::inclusive_scan(tile, top - value);
  }
}
