// litmus: launch thin_edges<<<64, 256>>>(float[16384], float[16384])
// Computes Sobel gradients on a tile with a halo and keeps only those that peak across the edge.
__global__ void thin_edges(const float *image, float *edges) {
  __shared__ float p[20][20], strength[18][18];
  __shared__ bool upright[18][18];
  int t = threadIdx.x, left = blockIdx.x % 8 * 16, top = blockIdx.x / 8 * 16;
  for (int i = t; i < 400; i += 256) {
    int x = min(max(left + i % 20 - 2, 0), 127), y = min(max(top + i / 20 - 2, 0), 127);
    p[i / 20][i % 20] = image[y * 128 + x] + (x * x + y * y) / 64 % 16;
  }
  __syncthreads();
  for (int i = t; i < 324; i += 256) {
    int x = i % 18 + 1, y = i / 18 + 1;
    float falling = p[y + 1][x + 1] - p[y - 1][x - 1], rising = p[y - 1][x + 1] - p[y + 1][x - 1];
    float gx = falling + rising + 2 * (p[y][x + 1] - p[y][x - 1]);
    float gy = falling - rising + 2 * (p[y + 1][x] - p[y - 1][x]);
    strength[y - 1][x - 1] = sqrtf(gx * gx + gy * gy);
    upright[y - 1][x - 1] = fabsf(gx) > fabsf(gy);
  }
  __syncthreads();
  int x = t % 16 + 1, y = t / 16 + 1, dx = upright[y][x], dy = 1 - dx;
  float own = strength[y][x];
  bool peak = own >= strength[y - dy][x - dx] && own > strength[y + dy][x + dx];
  edges[(top + y - 1) * 128 + left + x - 1] = peak ? own : 0.0f;
}
