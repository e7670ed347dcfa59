// litmus: launch warp_relay<<<1, 256>>>()
// Eight whole warps hand a row down the block, each waiting on a shared flag.
__device__ int output[32];

__global__ void warp_relay() {
  __shared__ int rows[8][32];
  __shared__ volatile int done;
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  if (threadIdx.x == 0) done = 0;
  __syncthreads();
  int polls = 0;
  while (done < warp && polls < 100000) polls++;
  __threadfence_block();
  int value = warp == 0 ? lane : rows[warp - 1][31 - lane] + 1;
  rows[warp][lane] = value;
  __threadfence_block();
  __syncwarp();
  if (lane == 0) done = warp + 1;
  if (warp == 7) output[lane] = value;
}
