// litmus: launch bounding_box<<<6, 128>>>(int[3072], int[4])
// The least and greatest x and y of a set of points: warp reductions, shared atomics, global atomics.
__global__ void bounding_box(const int *points, int *box) {
  __shared__ int own[4];
  int t = threadIdx.x, low[2] = {1 << 30, 1 << 30}, high[2] = {0, 0};
  if (t < 4) own[t] = t < 2 ? 1 << 30 : 0;
  for (int k = 0; k < 2; k++)
    for (int axis = 0; axis < 2; axis++) {
      int at = ((blockIdx.x * 2 + k) * 128 + t) * 2 + axis, value = points[at] + at * 7 % 640;
      low[axis] = min(low[axis], value), high[axis] = max(high[axis], value);
    }
  __syncthreads();
  for (int axis = 0; axis < 2; axis++) {
    int least = __reduce_min_sync(~0u, low[axis]), most = __reduce_max_sync(~0u, high[axis]);
    if (t % 32 == 0) atomicMin(&own[axis], least), atomicMax(&own[2 + axis], most);
  }
  __syncthreads();
  if (t < 2) atomicMin(&box[t], own[t]);
  else if (t < 4) atomicMax(&box[t], own[t]);
}
