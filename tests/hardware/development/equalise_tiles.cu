// litmus: launch equalise_tiles<<<132, 256>>>(char[270336], char[270336])
// Each block builds a clipped histogram of its image tile, scans it, and remaps the pixels through it.
__global__ void equalise_tiles(const char *image, char *result) {
  __shared__ int bins[256], totals[8];
  int t = threadIdx.x, lane = t % 32, base = blockIdx.x * 2048 + t, pixel[8];
  bins[t] = 0;
  __syncthreads();
  for (int k = 0; k < 8; k++) {
    pixel[k] = (image[base + k * 256] + t * t / 400 + k * 9 + blockIdx.x) & 255;
    atomicAdd(&bins[pixel[k]], 1);
  }
  __syncthreads();
  int sum = min(bins[t], 24), all = 0;
  for (int d = 1; d < 32; d *= 2) {
    int below = __shfl_up_sync(~0u, sum, d);
    if (lane >= d) sum += below;
  }
  if (lane == 31) totals[t / 32] = sum;
  __syncthreads();
  for (int w = 0; w < 8; w++) {
    all += totals[w];
    if (w < t / 32) sum += totals[w];
  }
  bins[t] = sum * 255 / all;
  __syncthreads();
  for (int k = 0; k < 8; k++) result[base + k * 256] = bins[pixel[k]];
}
