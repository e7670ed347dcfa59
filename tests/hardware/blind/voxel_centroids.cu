// litmus: launch voxel_centroids<<<132, 128>>>(float[101376], float[12288], int[4096], int[4096], int[1])
// Points add themselves to their voxels by global atomics, and the first in a voxel lists it as occupied.
__global__ void voxel_centroids(const float *points, float *sums, int *counts, int *occupied, int *listed) {
  for (unsigned i = blockIdx.x * 128 + threadIdx.x; i < 33792; i += gridDim.x * 128) {
    float x = points[3 * i] + (i * 2654435761u >> 22) / 64.f;
    float y = points[3 * i + 1] + (i * 2246822519u >> 22) / 64.f;
    float z = points[3 * i + 2] + (i * 3266489917u >> 22) / 64.f;
    if (z < 1) continue;  // Ground points are dropped.
    int voxel = (((int)z & 15) * 16 + ((int)y & 15)) * 16 + ((int)x & 15);
    atomicAdd(&sums[3 * voxel], x);
    atomicAdd(&sums[3 * voxel + 1], y);
    atomicAdd(&sums[3 * voxel + 2], z);
    if (atomicAdd(&counts[voxel], 1) == 0) {
      int slot = atomicAdd(listed, 1);
      occupied[slot] = voxel;
    }
  }
}
