// The k smallest keys of each segment, without a sort. A key and its position make one long number,
// so there are no ties. Its digits are settled from the top, until all that share them are wanted.
#include "cuda/primitives/array.cuh"

namespace NS_NAMESPACE {
namespace gpu {
namespace {

using LongKey = unsigned __int128;

constexpr int kBinBits = 11, kBins = 1 << kBinBits, kBinsPerThread = kBins / kThreads;
// A segment up to this long is one block's work. Blocks share a longer one, a window each.
constexpr int64_t kWindow = 8192;

struct Search {
    LongKey prefix;  // The digits that are settled.
    int64_t smaller; // How many keys lie below all that have them.
    int64_t is_done;
};

struct SharedSearch {
    Search search;
    uint64_t arrivals;
    uint64_t bins[kBins];
};

struct SelectPlan {
    Ints pointers;
    Span<const uint64_t> keys;
    Span<Cut> cuts;
    int64_t k;
    int position_bits, passes;

    __device__ int low_bit(int pass) const { return (passes - 1 - pass) * kBinBits; }
    __device__ LongKey long_key(int64_t i) const {
        return LongKey{keys[i]} << position_bits | static_cast<uint64_t>(i);
    }
    __device__ Cut cut_at(LongKey bound) const {
        auto position = static_cast<uint64_t>(bound) & ((uint64_t{1} << position_bits) - 1);
        if (bound >> position_bits > UINT64_MAX) return {UINT64_MAX, INT64_MAX};
        return {static_cast<uint64_t>(bound >> position_bits), static_cast<int64_t>(position)};
    }
};

// Counts the next digit of the keys that have the prefix. The result is in shared memory.
__device__ const uint32_t *count_bins(const SelectPlan &plan, int pass, LongKey prefix,
                                      int64_t begin, int64_t end) {
    __shared__ uint32_t bins[kBins];
    for (int bin = thread_number(); bin < kBins; bin += kThreads) bins[bin] = 0;
    __syncthreads();
    for (int64_t i = begin + thread_number(); i < end; i += kThreads) {
        LongKey digits = (plan.long_key(i) ^ prefix) >> plan.low_bit(pass);
        if (digits < kBins) atomicAdd(&bins[static_cast<int>(digits)], 1);
    }
    __syncthreads();
    return bins;
}

// The one thread that has the bin of the k-th key writes `next`, and the cut once it is known.
template <typename Count>
__device__ void settle_digit(const SelectPlan &plan, int pass, int64_t segment, Search search,
                             Count count_of, Search &next) {
    int64_t counts[kBinsPerThread], own = 0;
#pragma unroll
    for (int i = 0; i < kBinsPerThread; i++) {
        own += counts[i] = static_cast<int64_t>(count_of(thread_number() * kBinsPerThread + i));
    }
    int64_t smaller =
        search.smaller + static_cast<int64_t>(sum_before_thread(static_cast<uint64_t>(own)));
#pragma unroll
    for (int i = 0; i < kBinsPerThread; smaller += counts[i++]) {
        if (smaller >= plan.k || smaller + counts[i] < plan.k) continue;
        LongKey unit = LongKey{1} << plan.low_bit(pass);
        LongKey prefix = search.prefix | unit * (thread_number() * kBinsPerThread + i);
        bool is_done = smaller + counts[i] == plan.k;
        next = {prefix, smaller, is_done};
        if (is_done) plan.cuts[segment] = plan.cut_at(prefix | (unit - 1));
    }
}

// With a thread for each key, counting the smaller ones is less work than a digit is.
__device__ void cut_by_rank(const SelectPlan &plan, int64_t segment, int64_t begin, int size) {
    __shared__ uint64_t keys[kThreads];
    int me = thread_number();
    if (me < size) keys[me] = plan.keys[begin + me];
    __syncthreads();
    if (me >= size) return;
    int rank = 0;
    for (int i = 0; i < size; i++) rank += keys[i] < keys[me] || (keys[i] == keys[me] && i < me);
    if (rank == plan.k - 1) plan.cuts[segment] = {keys[me], begin + me};
}

// A block for each segment.
__global__ __launch_bounds__(kThreads) void cut_short_segments(SelectPlan plan) {
    __shared__ Search next;
    int64_t segment = blockIdx.x, begin = plan.pointers[segment], end = plan.pointers[segment + 1];
    if (plan.k == 0 || end - begin <= plan.k) {
        if (thread_number() > 0) return;
        plan.cuts[segment] = plan.k ? Cut{UINT64_MAX, INT64_MAX} : Cut{0, -1};
    } else if (end - begin <= kThreads) {
        cut_by_rank(plan, segment, begin, static_cast<int>(end - begin));
    } else if (end - begin <= kWindow) {
        Search search{0, 0, false};
        for (int pass = 0; !search.is_done; pass++) {
            const uint32_t *bins = count_bins(plan, pass, search.prefix, begin, end);
            settle_digit(plan, pass, segment, search, [&](int bin) { return bins[bin]; }, next);
            __syncthreads();
            search = next;
        }
    }
}

// Each block adds its counts to the segment's, and the last to arrive settles the digit. It alone
// writes the search, which all the others had read before they arrived. The fences put each
// block's counts before its arrival, and the last arrival before the reading of the counts.
__device__ void count_window(const SelectPlan &plan, int pass, int64_t segment,
                             Span<SharedSearch> searches) {
    __shared__ bool is_last;
    int64_t begin = plan.pointers[segment], end = plan.pointers[segment + 1];
    if (end - begin <= ns_max(kWindow, plan.k)) return;
    // No two long segments begin in one window.
    SharedSearch &shared = searches[begin / kWindow];
    Search search = shared.search;
    if (search.is_done) return;
    const uint32_t *bins =
        count_bins(plan, pass, search.prefix, ns_max(begin, blockIdx.x * kWindow),
                   ns_min(end, (blockIdx.x + 1) * kWindow));
    for (int bin = thread_number(); bin < kBins; bin += kThreads) {
        if (bins[bin]) atomicAdd(as_word(shared.bins[bin]), bins[bin]);
    }
    __threadfence();
    __syncthreads();
    if (thread_number() == 0) {
        int64_t windows = (end - 1) / kWindow - begin / kWindow + 1;
        uint64_t arrivals = atomic(shared.arrivals).fetch_add(1, cuda::memory_order_acq_rel) + 1;
        is_last = arrivals == static_cast<uint64_t>(windows * (pass + 1));
    }
    __syncthreads();
    if (!is_last) return;
    __threadfence();
    settle_digit(
        plan, pass, segment, search,
        [&](int bin) { return atomicExch(as_word(shared.bins[bin]), 0); }, shared.search);
}

// A long segment that reaches into a window holds its first or its last key.
__global__ __launch_bounds__(kThreads) void cut_long_segments(SelectPlan plan, int pass,
                                                              Span<SharedSearch> searches) {
    int64_t begin = blockIdx.x * kWindow, end = ns_min(begin + kWindow, plan.keys.size);
    end = ns_min(end, plan.pointers[plan.pointers.size - 1]);
    if (begin >= end) return;
    int64_t first = segment_of(plan.pointers, begin), last = segment_of(plan.pointers, end - 1);
    count_window(plan, pass, first, searches);
    if (last != first) count_window(plan, pass, last, searches);
}

} // namespace
} // namespace gpu

Span<Cut> Device::cut_smallest(Ints pointers, Span<const uint64_t> keys, int64_t k) {
    using namespace gpu;
    int position_bits = ns_bit_width(static_cast<uint64_t>(keys.size));
    int passes = (64 + position_bits + kBinBits - 1) / kBinBits;
    SelectPlan plan{pointers, keys, scratch<Cut>(pointers.size - 1), k, position_bits, passes};
    launch(cut_short_segments, plan.cuts.size, plan);
    if (k == 0 || keys.size <= ns_max(kWindow, k)) return plan.cuts;
    Span<SharedSearch> searches = zeros<SharedSearch>(ns_ceil_div(keys.size, kWindow));
    for (int pass = 0; pass < passes; pass++) {
        launch(cut_long_segments, searches.size, plan, pass, searches);
    }
    release(searches);
    return plan.cuts;
}

} // namespace NS_NAMESPACE
