// litmus: launch neighbour<<<1, LANES>>>()
// litmus: exists (out[0] == 7.0 || out[30] == 7.0)
#define LANES 32

__device__ double out[LANES];

__device__ double next_cell(const double *cell, int lane) { return cell[lane + 1]; }

__global__ void neighbour()
{
    __shared__ double cell[LANES];
    const int lane = threadIdx.x;
    __syncthreads();
    cell[lane] = 1.0;
    out[lane] = 0.3;
    if (lane < LANES - 1) out[lane] = 7.0 + next_cell(cell, lane);
}
