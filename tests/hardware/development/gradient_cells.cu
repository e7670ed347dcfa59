// litmus: launch gradient_cells<<<dim3(4, 4), dim3(16, 16)>>>(u8[4096], float[144])
// Blocks run a Sobel filter on image tiles and bin the gradients' strengths by their direction.
__constant__ float sobel[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};

__global__ void gradient_cells(const unsigned char *image, float *cells) {
  __shared__ float tile[18][18], bins[9];
  int x = threadIdx.x, y = threadIdx.y, t = y * 16 + x;
  for (int i = t; i < 324; i += 256) {
    int u = min(max((int)blockIdx.x * 16 + i % 18 - 1, 0), 63);
    int v = min(max((int)blockIdx.y * 16 + i / 18 - 1, 0), 63);
    tile[i / 18][i % 18] = image[v * 64 + u] ^ ((u * u * 3 + v * u + v * 29) & 255);
  }
  if (t < 9) bins[t] = 0;
  __syncthreads();
  float gx = 0, gy = 0;
  for (int j = 0; j < 3; j++)
    for (int i = 0; i < 3; i++) {
      gx += sobel[j][i] * tile[y + j][x + i];
      gy += sobel[i][j] * tile[y + j][x + i];
    }
  int bin = min((int)(fabsf(atan2f(gy, gx)) * (9 / 3.14159265f)), 8);
  atomicAdd(&bins[bin], hypotf(gx, gy));
  __syncthreads();
  if (t < 9) cells[(blockIdx.y * 4 + blockIdx.x) * 9 + t] = bins[t];
}
