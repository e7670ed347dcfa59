// litmus: launch selection_passes<<<1, 256>>>()
// A radix select: each pass counts one digit of the candidates, and thread 0 picks the bucket.
__device__ unsigned keys[256], result;

__global__ void selection_passes() {
  __shared__ unsigned counts[16], chosen, wanted;
  unsigned t = threadIdx.x, key = keys[t] + t * 2654435761u >> 20;
  bool candidate = true;
  if (t == 0) wanted = 100;
  for (int shift = 8; shift >= 0; shift -= 4) {
    if (t < 16) counts[t] = 0;
    __syncthreads();
    if (candidate) atomicAdd(&counts[key >> shift & 15], 1);
    __syncthreads();
    if (t == 0) {
      unsigned digit = 0, left = wanted;
      while (digit < 15 && left >= counts[digit]) left -= counts[digit++];
      chosen = digit, wanted = left;
    }
    __syncthreads();
    candidate = candidate && (key >> shift & 15) == chosen;
  }
  if (candidate) result = key;
}
