// Sums and maxima by atomics. A block first joins in a small cache in shared memory, so that a cell
// which most of the input goes to gets one atomic from each block, and not one from each element.
#pragma once

#include "cuda/primitives/gpu/block.cuh"

namespace NS_NAMESPACE {
namespace gpu {

constexpr int64_t kCacheLines = 1024, kAccumulateTile = 4 * kThreads;

__device__ inline cuda::atomic_ref<uint64_t, cuda::thread_scope_block> in_block(uint64_t &value) {
    return cuda::atomic_ref<uint64_t, cuda::thread_scope_block>(value);
}

template <Join kJoin> __device__ void join_into(uint64_t &total, uint64_t amount) {
    if constexpr (kJoin == Join::kSum) {
        atomicAdd(as_word(total), amount);
    } else {
        atomicMax(as_word(total), amount);
    }
}

// Where many lanes raise one total, as in find_extent, they agree on the largest amount first.
__device__ inline void raise_in_shared(uint64_t &total, uint64_t amount) {
#if __CUDA_ARCH__ >= 800
    constexpr int kCrowd = 8;
    auto address = static_cast<unsigned>(__cvta_generic_to_shared(&total));
    unsigned peers = __match_any_sync(__activemask(), address);
    if (__popc(peers) >= kCrowd) {
        unsigned high = __reduce_max_sync(peers, static_cast<unsigned>(amount >> 32));
        unsigned low = amount >> 32 == high ? static_cast<unsigned>(amount) : 0;
        amount = uint64_t{high} << 32 | __reduce_max_sync(peers, low);
        if (lane_number() != __ffs(static_cast<int>(peers)) - 1) return;
    }
#endif
    atomicMax(as_word(total), amount);
}

// In shared memory, an atomic of 64 bits is a loop that retries, and one of 32 bits is not.
template <Join kJoin> __device__ void join_in_shared(uint64_t &total, uint64_t amount) {
    if constexpr (kJoin == Join::kSum) {
        auto *halves = reinterpret_cast<unsigned *>(&total);
        auto low = static_cast<unsigned>(amount), high = static_cast<unsigned>(amount >> 32);
        high += atomicAdd(&halves[0], low) > ~low;
        if (high != 0) atomicAdd(&halves[1], high);
    } else if (in_block(total).load(kRelaxed) < amount) {
        raise_in_shared(total, amount);
    }
}

} // namespace gpu

// A line belongs to the first cell that asks for it. The others go straight to global memory.
template <Join kJoin> struct Totals {
    Span<uint64_t> cells;
    uint64_t *owners, *amounts; // An owner is its cell + 1, or 0 for none.

    __device__ void join(int64_t cell, uint64_t amount) const {
        auto line = static_cast<int>(cell & (gpu::kCacheLines - 1));
        uint64_t name = static_cast<uint64_t>(cell) + 1;
        uint64_t owner = gpu::in_block(owners[line]).load(kRelaxed);
        if (owner == 0) owner = atomicCAS(gpu::as_word(owners[line]), 0, name);
        if (owner == 0 || owner == name) {
            gpu::join_in_shared<kJoin>(amounts[line], amount);
        } else {
            gpu::join_into<kJoin>(cells[cell], amount);
        }
    }
};

namespace gpu {

template <Join kJoin, typename Body>
__global__ __launch_bounds__(kThreads) void accumulate_tiles(int64_t count, Span<uint64_t> cells,
                                                             Body body) {
    __shared__ uint64_t owners[kCacheLines], amounts[kCacheLines];
    int64_t lines = ns_min(kCacheLines, cells.size);
    for (int line = thread_number(); line < lines; line += kThreads) {
        owners[line] = amounts[line] = 0;
    }
    __syncthreads();
    int64_t begin = blockIdx.x * kAccumulateTile, end = ns_min(begin + kAccumulateTile, count);
#pragma unroll 1
    for (int64_t i = begin + thread_number(); i < end; i += kThreads) {
        body(Totals<kJoin>{cells, owners, amounts}, i);
    }
    __syncthreads();
    for (int line = thread_number(); line < lines; line += kThreads) {
        if (amounts[line] == 0) continue;
        join_into<kJoin>(cells[static_cast<int64_t>(owners[line] - 1)], amounts[line]);
    }
}

} // namespace gpu

template <Join kJoin, typename Body>
void Device::accumulate(int64_t count, Span<uint64_t> cells, Body body) {
    launch(gpu::accumulate_tiles<kJoin, Body>, ns_ceil_div(count, gpu::kAccumulateTile), count,
           cells, body);
}

} // namespace NS_NAMESPACE
