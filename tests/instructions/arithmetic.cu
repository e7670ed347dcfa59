// litmus: launch arithmetic<<<2, 32>>>(12345, -7, 2.5f, 1e9, 0x123456789abcdefLL)
// Each kind of arithmetic, on values that differ by thread.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ unsigned long long digests[64];
__constant__ int table[8] = {3, -1, 4, 1, -5, 9, 2, 6};
__constant__ short shorts[4] = {-2, 7, 1, -8};

__device__ __noinline__ int twist(int x, int y) { return x * 31 ^ y >> 3; }

__global__ void arithmetic(unsigned u, int s, float f, double d, long long w) {
  int t = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned long long h = 0;
  auto mix = [&](unsigned long long v) { h = (h ^ v) * 0x100000001b3 + (h >> 29); };
  auto mixf = [&](float v) { mix(__float_as_uint(v)); };
  auto mixd = [&](double v) { mix(__double_as_longlong(v)); };
  unsigned a = (t + 1) * 2654435761u, b = a >> 7 ^ u;
  int i = a, j = (t - 20) * s | 1;
  long long x = w * j, y = (long long)i * 77 | 1;
  mix(a / b), mix(a % u), mix(i / j), mix(i % s), mix(i / 7), mix(a % 10), mix(i / 8);
  mix(x / y), mix(x % j), mix((unsigned long long)x / (unsigned long long)y), mix(x / 1000);
  mix(__umulhi(a, b)), mix(__mulhi(i, j)), mix(__umul64hi(x, y)), mix(__mul64hi(x, y));
  mix(x - y), mix(-x), mix(x + y + w), mix(x << (t & 63)), mix(x >> (t & 63)), mix(h >> (t & 63));
  mix(a << t % 32), mix(i >> t % 32), mix(a >> t % 32), mix(__funnelshift_l(a, b, t));
  mix(__funnelshift_rc(a, b, t)), mix(__funnelshift_r(a, b, t)), mix(__byte_perm(a, b, t * 37));
  mix(min(i, j)), mix(max(a, b)), mix(min(x, y)), mix(max(min(i, j), s)), mix(max(i + j, s));
  mix(min(min(a, b), u)), mix(abs(i)), mix(llabs(x)), mix(__sad(i, j, u)), mix(x < y), mix(h >= w);
  mix(__popc(a)), mix(__clz(b)), mix(__ffs(a)), mix(__brev(a)), mix(__popcll(x)), mix(__clzll(y));
  mix((short)a), mix((signed char)b), mix((unsigned char)(a >> 8)), mix(a >> 5 & 0x7ff);
  mix(i << 3 >> 20), mix((1u << t % 32) - 1), mix(~a & b | u), mix(a & 1 ? i : j), mix(__mul24(i, j));
  mix(table[t & 7]), mix(shorts[t & 3]), mix(table[u & 7]), mix(twist(i, j)), mix(u / 3 + u * s);
  mix(s > 0 && u < 9 ? w : w * u), mix(__dp4a(i, j, s)), mix(__popc(u) + __clz(u) + (u >> s % 8));
  unsigned __int128 huge = (unsigned __int128)h << 60 | a;
  mix(huge / (y * y | 1)), mix(huge % ((unsigned __int128)b << 40 | 1));
  for (int k = 0; k < u % 7; k++) mix(table[k] * shorts[u + k & 3]);
  mix(max(0, max(i, j - 3))), mix(__vimax_s32_relu(i, j)), mix(__vimin3_s32_relu(i, j, -s));
  float p = i * 1e-6f, q = __fadd_rn(t, f);
  mixf(__fmul_rn(p, q)), mixf(fmaf(p, -q, f)), mixf(p / q), mixf(sqrtf(q)), mixf(1 / q);
  mixf(fminf(p, q)), mixf(fmaxf(-p, fabsf(q))), mixf(floorf(p)), mixf(ceilf(p)), mixf(rintf(p));
  mixf(truncf(p)), mixf(copysignf(q, p)), mixf(__saturatef(p)), mixf(p < q ? p : f), mixf(a), mixf(x);
  mix((int)p), mix((unsigned)q), mix((long long)p), mix(__float2int_rd(p)), mix(__float2int_rn(p));
  mix(p != q), mix(isnan(p)), mix(!(p >= f)), mixf(p * 0.5f * q), mixf((short)a);
  mixf(__fsub_rn(p, p > 0.5f));
  double m = i * 0.125, n = __dadd_rn(t, d);
  mixd(__dmul_rn(m, n)), mixd(fma(m, n, -d)), mixd(m / n), mixd(sqrt(n)), mixd(fmin(m, n));
  mixd(floor(m)), mixd(fabs(m)), mixd(p), mixf(m), mixd(x), mixd(a), mix((int)m), mix((long long)n);
  mix(m < n), mixf(__half2float(__float2half(q))), mixf(__bfloat162float(__float2bfloat16(p)));
  int own[12];
  for (int k = 0; k < 12; k++) own[k] = i * k;
  own[b % 12] = j;
  mix(own[a % 12]);
  switch (a >> 9 & 7) {
  case 0: mix(a / u); break;
  case 1: mix(twist(j, i)); break;
  case 2: mixf(q / p); break;
  case 3: mix(i % j); break;
  case 4: mix(own[t % 12]); break;
  case 5: mix(x * y); break;
  }
  digests[t] = h;
}
