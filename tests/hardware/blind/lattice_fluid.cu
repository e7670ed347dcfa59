// litmus: launch lattice_fluid<<<66, 256>>>(float[16896], float[16896])
// Six collide-and-stream steps of a nine-velocity lattice Boltzmann fluid on a periodic 16 by 16 tile.
__global__ void lattice_fluid(const float *initial, float *speed) {
  __shared__ float moving[9][16][16];
  int x = threadIdx.x % 16, y = threadIdx.x / 16, cell = blockIdx.x * 256 + threadIdx.x;
  float f[9], ux = 0, uy = 0, start = 1 + initial[cell] + 0.01f * ((x ^ y) & 3);
#pragma unroll
  for (int k = 0; k < 9; k++) f[k] = start * (k == 4 ? 4.f / 9 : k % 2 ? 1.f / 9 : 1.f / 36);
  for (int step = 0; step < 6; step++) {
    float density = 0;
#pragma unroll
    for (int k = 0; k < 9; k++) density += f[k];
    ux = (f[2] + f[5] + f[8] - f[0] - f[3] - f[6]) / density;
    uy = (f[6] + f[7] + f[8] - f[0] - f[1] - f[2]) / density;
    float rest = 1 - 1.5f * (ux * ux + uy * uy);
#pragma unroll
    for (int k = 0; k < 9; k++) {
      int dx = k % 3 - 1, dy = k / 3 - 1;
      float along = 3 * (dx * ux + dy * uy), weight = k == 4 ? 4.f / 9 : k % 2 ? 1.f / 9 : 1.f / 36;
      float balance = weight * density * (rest + along + 0.5f * along * along);
      moving[k][(y + dy) & 15][(x + dx) & 15] = f[k] + 1.2f * (balance - f[k]);
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 9; k++) f[k] = moving[k][y][x];
    __syncthreads();
  }
  speed[cell] = sqrtf(ux * ux + uy * uy);
}
