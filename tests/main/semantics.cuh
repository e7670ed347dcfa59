// Every assertion holds in CUDA C++. Values come from memory, so that they are not folded.
#include <assert.h>
#include <stdint.h>
#include <cuda/atomic>

const int N = 1 + 2 * 3 / 2;
__device__ int one = 1, minus = -7, calls;
__device__ int grid[][3] = {{1, 2}, {4}, 7, 8, 9};
__device__ unsigned wrap = 2;
__device__ float ratio = 0.5f;
__device__ signed char small[N] = {-1, 127};
__constant__ long long big = 1ll << 40;
__device__ int *pointer = &grid[1][0];
__device__ cuda::atomic<int, cuda::thread_scope_device> counter{5};

__global__ void semantics()
{
    // Conversions
    unsigned u = minus;
    assert(u == 4294967289u && u > 0 && minus < 0 && !(minus < 1u));
    assert((long)u == 4294967289 && (unsigned long)minus == 0xfffffffffffffff9 && minus < 1l);
    assert((uint8_t)minus == 249 && (short)(65536 + one) == 1 && (bool)(256 * one) == 1);
    assert((unsigned)small[0] == 0xffffffff && small[1] + one == 128 && small[3] == 0);
    small[1]++;
    assert(small[1] == -128 && (int)(minus * ratio) == -3 && float(one) / 4 == 0.25);
    assert(big + one == 1099511627777 && (int)big == 0 && 0.1f != 0.1 * one);
    assert(sizeof(grid) == 36 && sizeof grid[0] == 12 && sizeof(2147483648) == 8);
    assert(sizeof(0xffffffff) == 4 && sizeof(small[0] + small[1]) == 4 && 010 == 8);

    // Operators
    assert(minus / 2 == -3 && minus % 2 == -1 && minus >> 1 == -4 && u >> 28 == 15);
    assert((one << 3 | 2 ^ 7 & 5) == 15 && ~one == -2 && - -one == +1 && 10 - one - 2 == 7);
    assert((one < 2) + (one >= 2) + !minus == 1 && (one ? 1 : ratio) == 1.0f);
    float nan = (ratio - ratio) / (ratio - ratio);
    assert(!(nan < 1) && !(nan >= 1) && nan != nan);
    assert(min(minus, one) == -7 && max(u, 1u) == u && abs(minus) == 7);
    assert(__popc(u) == 30 && __clz(one) == 31 && __ffs(8 * one) == 4 && __ffs(one - 1) == 0);
    int a = one, b = a++, c = ++a;
    a *= 5, a -= 1, a <<= 1, a %= 5;
    assert(a == 3 && b == 1 && c == 3);
    a = b = 9;
    assert(a == 9 && b == 9);

    // Short circuits
    bool both = one && calls++, either = one || calls++;
    int chosen = calls == 1 ? calls++ : calls--;
    assert(!both && either && chosen == 1 && calls == 2);
    int mixed = (minus > 0 && one) || !(one == 0 || calls != 2);
    assert(mixed == 1 && (0 && calls++) == 0 && calls == 2);

    // Arrays, pointers and references
    int *p = pointer + one;
    assert(grid[0][2] == 0 && grid[2][one] == 8 && p[-1] == 4 && p - grid[1] == 1 && p != nullptr);
    *p++ = 5;
    int &last = *p;
    p = &grid[0][0];
    last = 6;
    assert(grid[1][1] == 5 && grid[1][2] == 6 && *p == 1 && ((unsigned char *)&minus)[1] == 255);
    int local[3] = {one, 2};
    local[local[0]] += 5;
    assert(local[1] == 7 && local[2] == 0);

    // Statements
    int sum = 0;
    for (int i = 0; i < 10; i++) {
        if (i == 2) continue;
        else if (i == 5) break;
        int sum = i;
        calls += sum;
    }
    do {
        if (++sum == 1) continue;
    } while (sum < 3 && one);
    while (true) {
        switch (sum++) {
        case 3: a = 0;
        case N: a += 2; continue;
        default: goto done;
        case -1: break;
        }
    }
done:
    assert(calls == 10 && sum == 6 && a == 4);

    // Atomics
    assert(atomicSub(&calls, 3) == 10 && atomicMax(&calls, -1) == 7 && atomicExch(&calls, 1) == 7);
    assert(atomicCAS(&calls, 0, 5) == 1 && atomicCAS(&calls, 1, -5) == 1 && calls == -5);
    assert(atomicInc(&wrap, 2) == 2 && atomicDec(&wrap, 9) == 0 && wrap == 9);
    assert(atomicAdd(&ratio, 1) == 0.5f && ratio == 1.5f);
    int expected = 4;
    assert(!counter.compare_exchange_strong(expected, -1) && expected == 5);
    assert(counter.compare_exchange_strong(expected, -1) && counter++ == -1 && (counter -= 2) == -2);
    assert(counter.fetch_and(7) == -2 && counter.exchange(0) == 6 && counter.load() == 0);

    // Inline PTX
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(a) : "l"(&minus) : "memory");
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
    asm("{ .reg .pred p;\n"
        "AGAIN: add.s32 %0, %0, %2; setp.lt.s32 p, %0, 20; @p bra AGAIN;\n"
        "mov.u32 %1, %%ntid.x; }"
        : "+r"(b), "=r"(c) : "n"(N));
    assert((long)a == -7 && b == 21 && c == 1);
}
