// litmus: launch body_forces<<<2, 64>>>(float[512], float[128], 128)
// Tiles of bodies go through shared memory, and each thread sums their pull on its own.
__global__ void body_forces(const float *words, float *force, int n) {
  __shared__ float4 tile[64];
  const float4 *bodies = (const float4 *)words;
  int id = blockIdx.x * 64 + threadIdx.x;
  float4 own = bodies[id];
  float sum = 0;
  for (int base = 0; base < n; base += 64) {
    tile[threadIdx.x] = bodies[base + threadIdx.x];
    __syncthreads();
    for (int j = 0; j < 64; j++) {
      float dx = tile[j].x - own.x, dy = tile[j].y - own.y, r = rsqrtf(dx * dx + dy * dy + 0.01f);
      sum += tile[j].w * r * r * r * dx;
    }
    __syncthreads();
  }
  force[id] = sum;
}
