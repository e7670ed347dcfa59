// litmus: launch ransac_lines<<<33, 128>>>(float[4224], float[4224], unsigned[132], float[132])
// Each warp fits a line to 32 points by RANSAC: shuffles fetch a sampled pair and a ballot counts inliers.
__global__ void ransac_lines(const float *xs, const float *ys, unsigned *inliers, float *heights) {
  unsigned at = blockIdx.x * 128 + threadIdx.x, lane = at % 32, warp = at / 32;
  unsigned noise = at * 2654435761u, seed = warp * 747796405u + 1, best = 0;
  float x = xs[at] + lane, y = ys[at] + 0.5f * lane + (noise >> 24) * (lane % 4 ? 0.001f : 0.1f);
  for (int trial = 0; trial < 24; trial++) {
    seed = seed * 1664525u + 1013904223u;
    int a = seed >> 27, b = (a + 1 + (seed >> 16 & 15)) & 31;
    float ax = __shfl_sync(~0u, x, a), ay = __shfl_sync(~0u, y, a);
    float dx = __shfl_sync(~0u, x, b) - ax, dy = __shfl_sync(~0u, y, b) - ay;
    float distance = fabsf(dx * (y - ay) - dy * (x - ax)) * rsqrtf(dx * dx + dy * dy);
    unsigned close = __ballot_sync(~0u, distance < 0.3f);
    if (__popc(close) > __popc(best)) best = close;
  }
  float sum = best >> lane & 1 ? y : 0;
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (lane == 0) {
    inliers[warp] = best;
    heights[warp] = sum / max(__popc(best), 1);
  }
}
