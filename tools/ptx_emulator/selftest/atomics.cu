// Atomics on global, shared and generic addresses.
#include "checks.cuh"

#include <cuda/atomic>

struct Totals {
    int sum = 0, low = 0, high = 0, lock = 0, guarded = 0, reduced = 0;
    u32 all = kAll, any = 0, odd = 0, up = 0, down = 0, last = 0, swapped = 0, product = 1;
    float narrow = 0;
    long long wide = 0;
    double precise = 0;
};

__device__ __forceinline__ void update(Totals &totals, int i) {
    int v = i * 7919 % 201 - 100;
    atomicAdd(&totals.sum, v);
    atomicMin(&totals.low, v);
    atomicMax(&totals.high, v);
    atomicAnd(&totals.all, ~(1u << i % 9));
    atomicOr(&totals.any, 1u << i % 9);
    atomicXor(&totals.odd, v);
    atomicInc(&totals.up, 6);
    atomicDec(&totals.down, 6);
    atomicAdd(&totals.swapped, atomicExch(&totals.last, i));
    atomicAdd(&totals.narrow, v / 4.0f);
    atomicAdd(&totals.precise, v / 8.0);
    atomicMin(&totals.wide, v * (1ll << 40));
    asm volatile("red.release.gpu.add.s32 [%0], 2;" ::"l"(&totals.reduced) : "memory");
    for (u32 seen = 1, old; (old = atomicCAS(&totals.product, seen, seen * 3)) != seen;) seen = old;
    cuda::atomic_ref<int, cuda::thread_scope_device> lock(totals.lock);
    while (lock.load(cuda::memory_order_acquire) || lock.exchange(1, cuda::memory_order_acq_rel)) {
    }
    int before = *(volatile int *)&totals.guarded;
    __nanosleep(1);
    __threadfence();
    totals.guarded = before + 1;
    lock.store(0, cuda::memory_order_release);
}

__device__ __noinline__ void update_generic(Totals &totals, int i) { update(totals, i); }

bool is_right(const Totals &t) {
    int sum = 0, low = 0, high = 0;
    u32 odd = 0, product = 1;
    for (int i = 0; i < 100; i++) {
        int v = i * 7919 % 201 - 100;
        sum += v, low = std::min(low, v), high = std::max(high, v), odd ^= v, product *= 3;
    }
    return t.sum == sum && t.low == low && t.high == high && t.all == ~511u && t.any == 511 &&
           t.odd == odd && t.up == 2 && t.down == 5 && t.swapped + t.last == 4950 &&
           t.narrow == sum / 4.0f && t.precise == sum / 8.0 && t.wide == low * (1ll << 40) &&
           t.reduced == 200 && t.product == product && t.guarded == 100;
}

void test_atomics() {
    Totals totals[4], *out = totals;
    run(2, 50, [=] __device__() { update(out[0], blockIdx.x * 50 + threadIdx.x); });
    run(
        1, 100,
        [=] __device__() {
            extern __shared__ Totals shared[];
            if (threadIdx.x < 2) shared[threadIdx.x] = {};
            __syncthreads();
            update(shared[0], threadIdx.x);
            update_generic(shared[1], threadIdx.x);
            update_generic(out[3], threadIdx.x);
            __syncthreads();
            if (threadIdx.x < 2) out[1 + threadIdx.x] = shared[threadIdx.x];
        },
        2 * sizeof(Totals));
    CHECK(is_right(totals[0]));
    CHECK(is_right(totals[1]));
    CHECK(is_right(totals[2]));
    CHECK(is_right(totals[3]));
}
