// litmus: launch sphere_rays<<<dim3(6, 6), dim3(8, 8)>>>({0.5f, 0.25f, -4.0f, 48}, u32[2304])
// Each thread casts a ray from a camera, passed as a struct, at constant spheres and shades the hit.
struct Camera { float x, y, z; int width; };
__constant__ float4 spheres[6] = {{0, 0, 2, 1}, {2, 1, 3, 0.8f}, {-2, 0, 4, 1.5f},
                                  {1, -2, 2, 0.6f}, {-1, 2, 1, 0.5f}, {0, -22, 4, 19}};

__global__ void sphere_rays(Camera eye, unsigned *raw_image) {
  auto *image = reinterpret_cast<uchar4 *>(raw_image);
  int u = blockIdx.x * 8 + threadIdx.x, v = blockIdx.y * 8 + threadIdx.y, hit = -1;
  float dx = (float)(u + 1) / eye.width - 0.5f, dy = (float)(v + 1) / eye.width - 0.5f;
  float dz = rsqrtf(dx * dx + dy * dy + 1), nearest = 1e30f, light = 0.1f;
  dx *= dz;
  dy *= dz;
  for (int s = 0; s < 6; s++) {
    float4 c = spheres[s];
    float ox = c.x - eye.x, oy = c.y - eye.y, oz = c.z - eye.z, along = ox * dx + oy * dy + oz * dz;
    float inside = along * along - (ox * ox + oy * oy + oz * oz) + c.w * c.w;
    if (inside <= 0) continue;
    float distance = along - sqrtf(inside);
    if (distance > 0 && distance < nearest) nearest = distance, hit = s;
  }
  if (hit >= 0) {
    float4 c = spheres[hit];
    light += 0.9f * __saturatef((eye.y + nearest * dy - c.y) / c.w);
  }
  unsigned char shade = 255 * powf(light, 1 / 2.2f);
  image[v * eye.width + u] = make_uchar4(shade, shade, hit < 0 ? 255 : shade, 255);
}
