// Running sums in one launch, by the decoupled look-back of Merrill and Garland: a tile publishes
// its own sum, adds those of the tiles before it back to one that has published its running sum,
// and then publishes its own running sum.
#pragma once

#include "cuda/primitives/gpu/block.cuh"

namespace NS_NAMESPACE {
namespace gpu {

constexpr int kScanRounds = 4, kFlagRounds = 8;
constexpr int64_t kScanTile = kScanRounds * kThreads, kFlagTile = kFlagRounds * kThreads;

// What a tile has published. It only ever advances.
enum Progress : uint64_t { kNothing, kOwnSum, kRunningSum };

// Each word has a Progress above half of the sum. Equal marks therefore mean halves of one sum, and
// no fence is needed, as a reader relies on nothing but these words.
struct TileState {
    uint64_t halves[2];

    __device__ void publish(Progress progress, uint64_t sum) {
        atomic(halves[0]).store(uint64_t{progress} << 32 | (sum & UINT32_MAX), kRelaxed);
        atomic(halves[1]).store(uint64_t{progress} << 32 | sum >> 32, kRelaxed);
    }
    __device__ Progress await(uint64_t &sum) {
        for (;;) {
            uint64_t low = atomic(halves[0]).load(kRelaxed),
                     high = atomic(halves[1]).load(kRelaxed);
            if (low >> 32 == kNothing || low >> 32 != high >> 32) continue;
            sum = high << 32 | (low & UINT32_MAX);
            return static_cast<Progress>(low >> 32);
        }
    }
};

// For a whole warp, whose lanes each watch one earlier tile.
__device__ inline uint64_t look_back(TileState *states, int64_t tile, uint64_t own) {
    if (lane_number() == 0) states[tile].publish(kOwnSum, own);
    uint64_t before = 0;
    for (int64_t watched = tile - 1 - lane_number();; watched -= kLanes) {
        uint64_t sum = 0;
        bool is_running = watched < 0 || states[watched].await(sum) == kRunningSum;
        unsigned running = __ballot_sync(kAllLanes, is_running);
        bool is_covered = running & ((1U << lane_number()) - 1);
        before += of_last_lane(sum_through_lane(is_covered ? 0 : sum));
        if (running) break;
    }
    if (lane_number() == 0) states[tile].publish(kRunningSum, before + own);
    return before;
}

// A state for each block, then the counter of tickets. Absent where no job has a second tile.
struct Chain {
    Span<TileState> states;

    __device__ int64_t block() const {
        return states.exists() ? take_ticket(states[states.size - 1].halves[0]) : blockIdx.x;
    }
    // The sum over the job's warps before this one.
    __device__ uint64_t before_warp(int64_t first_block, int64_t tile, uint64_t warp_sum) const {
        __shared__ uint64_t before_tile;
        WarpSums sums = sum_over_warps(warp_sum);
        if (!states.exists()) return sums.before;
        if (warp_number() == 0) {
            uint64_t before = look_back(states.data + first_block, tile, sums.all);
            if (lane_number() == 0) before_tile = before;
        }
        __syncthreads();
        return before_tile + sums.before;
    }
};

template <typename Part> Chain make_chain(Device &device, const Batch<Part> &batch) {
    if (batch.blocks() == batch.size) return {};
    return {device.zeros<TileState>(batch.blocks() + 1)};
}

template <typename Part, typename Value, typename Store>
__global__ __launch_bounds__(kThreads) void scan_tiles(Batch<Part> batch, Chain chain,
                                                       Value value_of, Store store) {
    int64_t block = chain.block();
    int job = batch.job_of(block);
    int64_t count = batch.jobs[job].count, tile = block - batch.first_block[job];
    int64_t first = tile * kScanTile + warp_number() * kScanRounds * kLanes;
    uint64_t before[kScanRounds] = {}, warp_sum = 0;
#pragma unroll
    for (int round = 0; round < kScanRounds; round++) {
        int64_t i = first + round * kLanes + lane_number();
        if (i < count) before[round] = static_cast<uint64_t>(value_of(batch.jobs[job].part, i));
    }
#pragma unroll
    for (int round = 0; round < kScanRounds; round++) {
        if (first + round * kLanes > count) continue;
        uint64_t through = sum_through_lane(before[round]);
        before[round] = warp_sum + through - before[round];
        warp_sum += of_last_lane(through);
    }
    uint64_t base = chain.before_warp(batch.first_block[job], tile, warp_sum);
#pragma unroll
    for (int round = 0; round < kScanRounds; round++) {
        int64_t i = first + round * kLanes + lane_number();
        if (i <= count) store(batch.jobs[job].part, i, static_cast<int64_t>(base + before[round]));
    }
}

// Two rounds make a word, and lane w keeps the warp's word w.
template <typename Part, typename Test, typename Store>
__global__ __launch_bounds__(kThreads) void flag_tiles(Batch<Part> batch, Chain chain, Test test,
                                                       Store store) {
    int64_t block = chain.block();
    int job = batch.job_of(block);
    int64_t count = batch.jobs[job].count, tile = block - batch.first_block[job];
    int64_t first = tile * kFlagTile + warp_number() * kFlagRounds * kLanes;
    FlagWord word{0, 0};
    uint64_t warp_sum = 0;
#pragma unroll 1
    for (int round = 0; round < kFlagRounds && first + round * kLanes < count; round++) {
        int64_t i = first + round * kLanes + lane_number();
        unsigned flags = __ballot_sync(kAllLanes, i < count && test(batch.jobs[job].part, i));
        if (lane_number() == round / 2) word.bits |= uint64_t{flags} << (round % 2 * kLanes);
        if (lane_number() > round / 2) word.before += __popc(flags);
        warp_sum += static_cast<uint64_t>(__popc(flags));
    }
    word.before += static_cast<int64_t>(chain.before_warp(batch.first_block[job], tile, warp_sum));
    int64_t w = first / 64 + lane_number();
    if (lane_number() < kFlagRounds / 2 && w <= count / 64) store(batch.jobs[job].part, w, word);
}

} // namespace gpu

template <typename Part, typename Value, typename Store>
void Device::scan(const Jobs<Part> &jobs, Value value_of, Store store) {
    gpu::in_batches(
        jobs, [](int64_t count) { return count / gpu::kScanTile + 1; },
        [&](const gpu::Batch<Part> &batch) {
            gpu::Chain chain = gpu::make_chain(*this, batch);
            launch(gpu::scan_tiles<Part, Value, Store>, batch.blocks(), batch, chain, value_of,
                   store);
            release(chain.states);
        });
}

template <typename Part, typename Test, typename Store>
void Device::pack_flags(const Jobs<Part> &jobs, Test test, Store store) {
    gpu::in_batches(
        jobs, [](int64_t count) { return count / gpu::kFlagTile + 1; },
        [&](const gpu::Batch<Part> &batch) {
            gpu::Chain chain = gpu::make_chain(*this, batch);
            launch(gpu::flag_tiles<Part, Test, Store>, batch.blocks(), batch, chain, test, store);
            release(chain.states);
        });
}

} // namespace NS_NAMESPACE
