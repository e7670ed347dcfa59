// litmus: launch edge_orientations<<<96, 256>>>(float[24576], int[864])
// Takes Sobel gradients over 16 by 16 cells of an image and histograms their directions into nine bins.
__global__ void edge_orientations(const float *image, int *bins) {
  __shared__ float cell[18][18];
  __shared__ int local[9];
  int t = threadIdx.x, left = blockIdx.x % 12 * 16, top = blockIdx.x / 12 * 16;
  if (t < 9) local[t] = 0;
  for (int i = t; i < 18 * 18; i += 256) {
    int x = min(max(left + i % 18 - 1, 0), 191), y = min(max(top + i / 18 - 1, 0), 127);
    cell[i / 18][i % 18] = image[y * 192 + x] + (x * x + 3 * y * x) % 61;
  }
  __syncthreads();
  int x = t % 16 + 1, y = t / 16 + 1;
  float rising = cell[y + 1][x + 1] - cell[y - 1][x - 1], falling = cell[y - 1][x + 1] - cell[y + 1][x - 1];
  float gx = rising + falling + 2 * (cell[y][x + 1] - cell[y][x - 1]);
  float gy = rising - falling + 2 * (cell[y + 1][x] - cell[y - 1][x]);
  float angle = atan2f(gy, gx);
  if (angle < 0) angle += 3.14159265f;
  atomicAdd(&local[min(int(angle * 2.864789f), 8)], int(sqrtf(gx * gx + gy * gy)));
  __syncthreads();
  if (t < 9) bins[blockIdx.x * 9 + t] = local[t];
}
