// Loops over segments, in tiles that pass through shared memory. No block depends on another.
#pragma once

#include "cuda/primitives/gpu/block.cuh"

namespace NS_NAMESPACE {
namespace gpu {

constexpr int64_t kElementTile = 4 * kThreads, kMostElementBlocks = 4096;
constexpr int kFoldBytes = 16384;

// The last of the segments from `low` to `high` that starts at or before `at`.
__device__ inline int64_t find_segment(const int64_t *starts, int64_t low, int64_t high,
                                       int64_t at) {
    while (low < high) {
        int64_t middle = high - (high - low) / 2;
        if (starts[middle] <= at) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return low;
}

// Two threads find the segments at a tile's ends, and the others search only between those.
template <typename Part, typename Body>
__global__ __launch_bounds__(kThreads) void element_tiles(Batch<Segments<Part>> batch, Body body) {
    __shared__ int64_t ends[2], copy[kElementTile];
    int job = batch.job_of(blockIdx.x);
    Ints pointers = batch.jobs[job].part.pointers;
    if (pointers.size < 2) return;
    int64_t count = ns_min(batch.jobs[job].count, pointers[pointers.size - 1]);
    int64_t step = (batch.first_block[job + 1] - batch.first_block[job]) * kElementTile;
    for (int64_t begin = (blockIdx.x - batch.first_block[job]) * kElementTile; begin < count;
         begin += step) {
        int64_t end = ns_min(begin + kElementTile, count);
        if (thread_number() < 2) {
            ends[thread_number()] = find_segment(pointers.data, 0, pointers.size - 2,
                                                 thread_number() ? end - 1 : begin);
        }
        __syncthreads();
        int64_t first = ends[0], span = ends[1] - first;
        const int64_t *starts = pointers.data + first;
        if (span < kElementTile) {
            for (int s = thread_number(); s <= span; s += kThreads) copy[s] = starts[s];
            starts = copy;
        }
        __syncthreads();
#pragma unroll 1
        for (int64_t at = begin + thread_number(); at < end; at += kThreads) {
            int64_t s = find_segment(starts, 0, span, at);
            body(batch.jobs[job].part.part, Element{first + s, at - starts[s], at});
        }
    }
}

// The value of the first thread that is `pending`, or -1. Callers have a barrier between calls.
__device__ inline int64_t first_pending(bool pending, int64_t value) {
    __shared__ int64_t firsts[kWarps];
    unsigned lanes = __ballot_sync(kAllLanes, pending);
    if (lane_number() == (lanes ? __ffs(lanes) - 1 : 0)) firsts[warp_number()] = lanes ? value : -1;
    __syncthreads();
    int warp = 0;
    while (warp + 1 < kWarps && firsts[warp] < 0) warp++;
    return firsts[warp];
}

// A block takes `width` columns of some consecutive segments, a thread for each pair. All threads
// load the members side by side, and then each joins its own from shared memory.
template <typename Reducer>
__global__ __launch_bounds__(kThreads) void fold_tiles(Ints pointers, int64_t columns, int width,
                                                       int64_t longest, Reducer reducer) {
    using Value = typename Reducer::Value;
    constexpr int kValues = kFoldBytes / sizeof(Value);
    __shared__ Value staged[kValues];
    int64_t strips = ns_ceil_div(columns, width), first_column = blockIdx.x % strips * width;
    int64_t first_segment = blockIdx.x / strips * (kThreads / width);
    int64_t end_segment = ns_min(first_segment + kThreads / width, pointers.size - 1);
    int64_t segment = first_segment + thread_number() / width, stop = pointers[end_segment];
    int offset = thread_number() % width;
    bool is_mine = segment < end_segment && first_column + offset < columns;
    int64_t at = is_mine ? pointers[segment] : 0, end = is_mine ? pointers[segment + 1] : 0;
    int64_t size = end - at;
    is_mine &= size <= longest;
    Value total{};
    for (int64_t begin; (begin = first_pending(is_mine && at < end, at)) >= 0;) {
        auto rows = static_cast<int>(ns_min(kValues / width, stop - begin));
        for (int i = thread_number(); i < rows * width; i += kThreads) {
            int64_t column = first_column + i % width;
            if (column < columns) staged[i] = reducer.load(begin + i / width, column);
        }
        __syncthreads();
        for (; is_mine && at < ns_min(end, begin + rows); at++) {
            total = reducer.join(total, staged[(at - begin) * width + offset]);
        }
    }
    if (is_mine) reducer.store(segment, first_column + offset, total, size);
}

} // namespace gpu

template <typename Part, typename Body>
void Device::for_each_element(const Jobs<Segments<Part>> &jobs, Body body) {
    gpu::in_batches(
        jobs,
        [](int64_t most) {
            return ns_min(ns_ceil_div(most, gpu::kElementTile), gpu::kMostElementBlocks);
        },
        [&](const gpu::Batch<Segments<Part>> &batch) {
            launch(gpu::element_tiles<Part, Body>, batch.blocks(), batch, body);
        });
}

template <typename Reducer>
void Device::fold_segments(Ints pointers, int64_t columns, int64_t longest, Reducer reducer) {
    if (columns == 0) return;
    int64_t strips = ns_ceil_div(columns, kLanes);
    auto width = static_cast<int>(ns_ceil_div(columns, strips));
    int64_t blocks = ns_ceil_div(pointers.size - 1, gpu::kThreads / width);
    launch(gpu::fold_tiles<Reducer>, blocks * ns_ceil_div(columns, width), pointers, columns, width,
           longest, reducer);
}

} // namespace NS_NAMESPACE
