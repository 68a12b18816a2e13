// Loops whose turns are independent. The plain one is Thrust's, which has no form of the others.
#pragma once

#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/system_error.h>

#include "cuda/primitives/gpu/block.cuh"

namespace NS_NAMESPACE {

namespace gpu {

constexpr int64_t kLoopTile = 2 * kThreads;
// A block copies the table once, so it must have many turns to show for that.
constexpr int64_t kTableWords = 8192, kTableTile = 16 * kThreads, kMostTableBlocks = 1024;

template <typename Body> __device__ void run_tile(int64_t tile, int64_t count, Body body) {
    int64_t end = ns_min((tile + 1) * kLoopTile, count);
#pragma unroll 1
    for (int64_t i = tile * kLoopTile + thread_number(); i < end; i += kThreads) body(i);
}

template <typename Part, typename Body>
__global__ __launch_bounds__(kThreads) void loop_jobs(NS_IN_PLACE const Batch<Part> batch,
                                                      NS_IN_PLACE const Body body) {
    int job = batch.job_of(blockIdx.x);
    run_tile(blockIdx.x - batch.first_block[job], batch.jobs[job].count,
             [&](int64_t i) { body(batch.jobs[job].part, i); });
}

template <typename Body>
__global__ __launch_bounds__(kThreads) void loop_with_table(int64_t count,
                                                            Span<const uint32_t> table, Body body) {
    __shared__ uint32_t copy[kTableWords];
    if (table.size <= kTableWords) {
        // Other blocks may be setting bits in the table.
        for (int i = thread_number(); i < table.size; i += kThreads) {
            copy[i] = atomic(const_cast<uint32_t &>(table[i])).load(kRelaxed);
        }
        __syncthreads();
        table.data = copy;
    }
    int64_t step = int64_t{gridDim.x} * kThreads;
    for (int64_t i = int64_t{blockIdx.x} * kThreads + thread_number(); i < count; i += step) {
        body(table, i);
    }
}

} // namespace gpu

template <typename Body> void Device::for_each(int64_t count, Body body) {
    if (count <= 0) return;
    auto on_our_stream = thrust::cuda::par_nosync.on(static_cast<cudaStream_t>(context->stream));
    try {
        thrust::for_each_n(on_our_stream, thrust::counting_iterator<int64_t>(0), count, body);
    } catch (const thrust::system_error &error) {
        check(static_cast<cudaError_t>(error.code().value()));
    }
    has_launched_ = true;
}

template <typename Part, typename Body> void Device::for_each(const Jobs<Part> &jobs, Body body) {
    gpu::in_batches(
        jobs, [](int64_t count) { return ns_ceil_div(count, gpu::kLoopTile); },
        [&](const gpu::Batch<Part> &batch) {
            launch(gpu::loop_jobs<Part, Body>, batch.blocks(), batch, body);
        });
}

template <typename Body>
void Device::for_each_with_table(int64_t count, Span<const uint32_t> table, Body body) {
    int64_t blocks = ns_min(ns_ceil_div(count, gpu::kTableTile), gpu::kMostTableBlocks);
    launch(gpu::loop_with_table<Body>, blocks, count, table, body);
}

} // namespace NS_NAMESPACE
