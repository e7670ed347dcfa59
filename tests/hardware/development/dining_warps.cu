// litmus: launch dining_warps<<<3, 224>>>(int[21])
// Seven warps round a table take two neighbouring locks in order and level the two rows they guard.
__global__ void dining_warps(int *meals) {
  __shared__ int forks[7];
  __shared__ float bowls[7][32];
  int seat = threadIdx.x / 32, lane = threadIdx.x % 32, eaten = 0;
  int low = min(seat, (seat + 1) % 7), high = max(seat, (seat + 1) % 7);
  bowls[seat][lane] = seat * lane;
  if (lane == 0) forks[seat] = 0;
  __syncthreads();
  for (int meal = 0; meal < 5; meal++) {
    int held = 0;
    if (lane == 0) {
      for (int polls = 0; held < 2 && polls < 100000; polls++)
        held += atomicCAS(&forks[held ? high : low], 0, 1) == 0;
      __threadfence_block();
    }
    __syncwarp();
    if (__shfl_sync(~0u, held, 0) == 2) {
      float mean = 0.5f * (bowls[low][lane] + bowls[high][lane]);
      bowls[low][lane] = bowls[high][lane] = mean;
      eaten++;
    }
    __syncwarp();
    if (lane == 0) {
      __threadfence_block();
      if (held > 1) atomicExch(&forks[high], 0);
      if (held > 0) atomicExch(&forks[low], 0);
    }
  }
  __syncthreads();
  if (lane == 0) meals[blockIdx.x * 7 + seat] = eaten + (int)bowls[seat][31];
}
