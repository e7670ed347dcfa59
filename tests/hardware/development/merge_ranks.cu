// litmus: launch merge_ranks<<<1, 256>>>()
// Two sorted lists are merged: each thread finds its key's rank by binary search.
__device__ int keys[256];

__global__ void merge_ranks() {
  __shared__ int lists[2][128], merged[256];
  int t = threadIdx.x, side = t / 128, at = t % 128;
  int key = keys[t] + (side ? at * 3 : at * at / 40);
  lists[side][at] = key;
  __syncthreads();
  int low = 0, high = 128;
  while (low < high) {
    int middle = (low + high) / 2, other = lists[1 - side][middle];
    if (other < key || (side && other == key)) low = middle + 1;
    else high = middle;
  }
  merged[at + low] = key;
  __syncthreads();
  keys[t] = merged[t];
}
