// litmus: launch increment<<<3, 1>>>()
// litmus: forall (count == 3)
#include <cuda/atomic>

struct TicketLock {
    cuda::atomic<unsigned, cuda::thread_scope_device> next, serving;

    template <typename Section> __device__ void hold(Section section)
    {
        unsigned ticket = next.fetch_add(1, cuda::memory_order_relaxed);
        while (serving.load(cuda::memory_order_acquire) != ticket) {}
        section();
        serving.store(ticket + 1, cuda::memory_order_release);
    }
};

__device__ TicketLock lock;
__device__ int count;

__global__ void increment() { lock.hold([] { count += 1; }); }
