// litmus: launch bloom_filter<<<2, 256>>>()
// Keys set three bits each of a shared filter, others are tested against it, and it is merged into a global one.
__device__ unsigned keys[1024], filter[128], passed;

__global__ void bloom_filter() {
  __shared__ unsigned bits[128];
  unsigned t = threadIdx.x, *own = keys + blockIdx.x * 512 + t;
  if (t < 128) bits[t] = 0;
  __syncthreads();
  unsigned hash = (own[0] + t) * 2246822519u;
  for (int k = 0; k < 3; k++, hash *= 2654435761u) atomicOr(&bits[hash >> 25], 1u << (hash >> 20 & 31));
  __syncthreads();
  hash = (own[256] + 3 * t) * 2246822519u;
  bool found = true;
  for (int k = 0; k < 3 && found; k++, hash *= 2654435761u) found = bits[hash >> 25] >> (hash >> 20 & 31) & 1;
  int count = __syncthreads_count(found);
  if (t < 128) atomicOr(&filter[t], bits[t]);
  if (t == 0) atomicAdd(&passed, count);
}
