// litmus: launch archive_append<<<10, 64>>>(unsigned[640], unsigned[640], int[20], int[2], int[1])
// Blocks take a global lock to append a record of varying length to an archive and enter it in the directory.
__global__ void archive_append(const unsigned *input, unsigned *archive, int *directory, int *header,
                               int *lock) {
  __shared__ int start, held;
  int t = threadIdx.x, length = 24 + blockIdx.x * 17 % 40;
  unsigned word = input[blockIdx.x * 64 + t] + blockIdx.x * 64 + t;
  for (int i = 0; i < 8; i++) word = (word ^ word >> 15) * 2246822519u;
  if (t == 0) {
    bool mine = false;
    for (int polls = 0; !mine && polls < 100000; polls++) mine = atomicCAS(lock, 0, 1) == 0;
    __threadfence();
    held = mine;
    if (mine) start = header[0];
  }
  __syncthreads();
  if (!held) return;
  if (t < length) archive[start + t] = word;
  __syncthreads();
  if (t == 0) {
    int entry = header[1];
    directory[2 * entry] = blockIdx.x;
    directory[2 * entry + 1] = start;
    header[0] = start + length;
    header[1] = entry + 1;
    __threadfence();
    atomicExch(lock, 0);
  }
}
