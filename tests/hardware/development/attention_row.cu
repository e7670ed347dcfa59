// litmus: launch attention_row<<<2, 64>>>()
// An online softmax: for each key a warp reduces a score by shuffles, and rescales what it has so far.
__device__ float queries[128], keys[6 * 32], values[6 * 32], output[128];

__global__ void attention_row() {
  __shared__ float k[6][32], v[6][32];
  int t = threadIdx.x, lane = t % 32;
  for (int j = t / 32; j < 6; j += 2) k[j][lane] = keys[j * 32 + lane] + j, v[j][lane] = values[j * 32 + lane] + 1;
  float query = queries[blockIdx.x * 64 + t] + 0.01f, top = -1e30f, weight = 0, sum = 0;
  __syncthreads();
  for (int j = 0; j < 6; j++) {
    float score = query * k[j][lane];
    for (int step = 16; step > 0; step /= 2) score += __shfl_xor_sync(~0u, score, step);
    float next = fmaxf(top, score), old = __expf(top - next), own = __expf(score - next);
    weight = weight * old + own, sum = sum * old + own * v[j][lane], top = next;
  }
  output[blockIdx.x * 64 + t] = sum / weight;
}
