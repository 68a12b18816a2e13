// A radix sort with one launch for each digit, after Onesweep (Adinets and Merrill). One launch
// first counts all digits. A tile then learns where its keys go by a look-back as in scan.cuh.
// CUB's has two launches for each digit and four more, and needs its keys packed beforehand.
#include "cuda/primitives/array.cuh"

namespace NS_NAMESPACE {
namespace gpu {
namespace {

constexpr int kDigitBits = 8, kDigits = 1 << kDigitBits, kMostPasses = 64 / kDigitBits;
constexpr int kSortRounds = 16, kSortTile = kSortRounds * kThreads;
constexpr int64_t kMostCountingBlocks = 1024;
static_assert(kDigits == kThreads, "a thread stands for a digit");

struct SortPlan {
    Span<const uint64_t> keys;
    uint64_t largest;
    int shift, width, passes;
    // Pass p writes to the buffers p % 2.
    uint64_t *records[2];
    int64_t *positions[2];
    // All start at 0. `sizes` counts each key, and is optional; the others are for several tiles.
    uint64_t *sizes, *tickets, *totals, *states;

    // An index that is known only at run time would move the whole plan to local memory.
    __device__ uint64_t *records_after(int pass) const {
        return pass % 2 ? records[1] : records[0];
    }
    __device__ int64_t *positions_after(int pass) const {
        return pass % 2 ? positions[1] : positions[0];
    }
    __device__ uint64_t key(int64_t i) const { return keys[i] <= largest ? keys[i] : 0; }
    __device__ uint64_t record(int pass, int64_t i) const {
        if (pass > 0) return records_after(pass - 1)[i];
        return key(i) << shift | (positions[0] ? 0 : static_cast<uint64_t>(i));
    }
    __device__ int digit_of_key(int pass, uint64_t value) const {
        return static_cast<int>(value >> (pass * width)) & ((1 << width) - 1);
    }
    __device__ int digit(int pass, uint64_t value) const {
        return digit_of_key(pass, value >> shift);
    }
};

__global__ __launch_bounds__(kThreads) void count_digits(SortPlan plan) {
    __shared__ uint32_t counts[kMostPasses][kDigits];
    for (int pass = 0; pass < plan.passes; pass++) counts[pass][thread_number()] = 0;
    __syncthreads();
    int64_t step = int64_t{gridDim.x} * kThreads;
    for (int64_t i = blockIdx.x * kThreads + thread_number(); i < plan.keys.size; i += step) {
        uint64_t key = plan.key(i);
        for (int pass = 0; pass < plan.passes; pass++) {
            atomicAdd(&counts[pass][plan.digit_of_key(pass, key)], 1);
        }
    }
    __syncthreads();
    for (int pass = 0; pass < plan.passes; pass++) {
        uint32_t count = counts[pass][thread_number()];
        if (count) atomicAdd(as_word(plan.totals[pass * kDigits + thread_number()]), count);
    }
}

// How many keys with this lane's digit the warp has seen before it. `counts` are the warp's own.
__device__ uint32_t rank_in_warp(uint32_t *counts, int digit, int width, bool is_key) {
    unsigned peers = __ballot_sync(kAllLanes, is_key);
    for (int bit = 0; bit < width; bit++) {
        unsigned ones = __ballot_sync(kAllLanes, digit >> bit & 1);
        peers &= digit >> bit & 1 ? ones : ~ones;
    }
    uint32_t seen = counts[digit], earlier = __popc(peers & ((1U << lane_number()) - 1));
    __syncwarp();
    if (is_key && earlier == 0) counts[digit] = seen + __popc(peers);
    __syncwarp();
    return seen + earlier;
}

// How many keys of the tiles before this one have the thread's digit. A state is one word, with its
// Progress in the low two bits, so a reader needs no fence.
__device__ uint64_t count_before_tile(const SortPlan &plan, int pass, int64_t tile, uint64_t own) {
    int64_t stride = int64_t{1} << plan.width;
    if (thread_number() >= stride) return 0;
    uint64_t *states = plan.states + int64_t{gridDim.x} * pass * stride + thread_number();
    atomic(states[tile * stride]).store(own << 2 | kOwnSum, kRelaxed);
    uint64_t before = 0;
    for (int64_t watched = tile - 1; watched >= 0;) {
        uint64_t state = atomic(states[watched * stride]).load(kRelaxed);
        before += state >> 2;
        if ((state & 3) == kRunningSum) break;
        if ((state & 3) == kOwnSum) watched--;
    }
    atomic(states[tile * stride]).store((before + own) << 2 | kRunningSum, kRelaxed);
    return before;
}

// After the last pass a tile is in the order of whole keys, so each of its runs takes one atomic.
__device__ void count_runs(const SortPlan &plan, const uint64_t *records, int size) {
    for (int at = thread_number(); at < size; at += kThreads) {
        uint64_t key = records[at] >> plan.shift;
        if (at + 1 < size && records[at + 1] >> plan.shift == key) continue;
        int64_t start =
            count_leading(at, [&](int64_t i) { return records[i] >> plan.shift < key; });
        atomicAdd(as_word(plan.sizes[key]), static_cast<uint64_t>(at + 1 - start));
    }
}

// The tile is put in order in shared memory, so that the keys of each digit leave side by side.
__device__ void sort_tile(const SortPlan &plan, int pass, int64_t tile) {
    __shared__ uint64_t staged[kSortTile];
    __shared__ uint32_t counts[kWarps][kDigits];
    __shared__ int64_t offsets[kDigits]; // From a place in the tile to one in the result.
    __shared__ uint8_t digits[kSortTile];
    int64_t begin = tile * kSortTile;
    auto size = static_cast<int>(ns_min(kSortTile, plan.keys.size - begin));
    int first = warp_number() * kSortRounds * kLanes, mine = first + lane_number();
    uint64_t records[kSortRounds];
    uint32_t places[kSortRounds];
#pragma unroll
    for (int round = 0; round < kSortRounds; round++) {
        int at = mine + round * kLanes;
        records[round] = at < size ? plan.record(pass, begin + at) : 0;
    }
    for (int warp = 0; warp < kWarps; warp++) counts[warp][thread_number()] = 0;
    __syncthreads();
#pragma unroll
    for (int round = 0; round < kSortRounds; round++) {
        places[round] = 0;
        if (first + round * kLanes >= size) continue;
        places[round] = rank_in_warp(counts[warp_number()], plan.digit(pass, records[round]),
                                     plan.width, mine + round * kLanes < size);
    }
    __syncthreads();

    uint32_t own = 0;
    for (int warp = 0; warp < kWarps; warp++) own += counts[warp][thread_number()];
    uint64_t start = sum_before_thread(own), target = start;
    if (plan.states) {
        target = count_before_tile(plan, pass, tile, own);
        target += sum_before_thread(plan.totals[pass * kDigits + thread_number()]);
    }
    offsets[thread_number()] = static_cast<int64_t>(target - start);
    for (int warp = 0; warp < kWarps; warp++) {
        uint32_t count = counts[warp][thread_number()];
        counts[warp][thread_number()] = static_cast<uint32_t>(start);
        start += count;
    }
    __syncthreads();

#pragma unroll
    for (int round = 0; round < kSortRounds; round++) {
        if (mine + round * kLanes >= size) continue;
        int digit = plan.digit(pass, records[round]);
        places[round] += counts[warp_number()][digit];
        staged[places[round]] = records[round];
        digits[places[round]] = static_cast<uint8_t>(digit);
    }
    __syncthreads();
    for (int at = thread_number(); at < size; at += kThreads) {
        plan.records_after(pass)[offsets[digits[at]] + at] = staged[at];
    }
    if (plan.sizes && pass + 1 == plan.passes) count_runs(plan, staged, size);
    if (!plan.positions[0]) return;

    __syncthreads();
#pragma unroll
    for (int round = 0; round < kSortRounds; round++) {
        int64_t i = begin + mine + round * kLanes;
        if (i >= begin + size) continue;
        staged[places[round]] = static_cast<uint64_t>(pass ? plan.positions_after(pass - 1)[i] : i);
    }
    __syncthreads();
    for (int at = thread_number(); at < size; at += kThreads) {
        plan.positions_after(pass)[offsets[digits[at]] + at] = static_cast<int64_t>(staged[at]);
    }
}

// A lone tile makes all its passes in one launch.
__global__ __launch_bounds__(kThreads) void sort_tiles(SortPlan plan, int pass, int end_pass) {
    int64_t tile = plan.states ? take_ticket(plan.tickets[pass]) : 0;
    for (; pass < end_pass; pass++) {
        sort_tile(plan, pass, tile);
        __syncthreads();
    }
}

void sum_sizes(Device &device, Span<const uint64_t> sizes, Span<int64_t> pointers) {
    fill_pointers(device, pointers,
                  [=] NS_DEVICE(int64_t key) { return key < sizes.size ? sizes[key] : 0; });
}

} // namespace
} // namespace gpu

Sorted Device::sort(Span<const uint64_t> keys, uint64_t largest, Span<int64_t> pointers) {
    using namespace gpu;
    int64_t count = keys.size, tiles = ns_ceil_div(count, kSortTile);
    int bits = ns_bit_width(largest | 1), shift = ns_bit_width(static_cast<uint64_t>(count));
    bool is_packed = bits + shift <= 64;
    SortPlan plan{};
    plan.keys = keys;
    plan.largest = largest;
    plan.shift = is_packed ? shift : 0;
    plan.passes = (bits + kDigitBits - 1) / kDigitBits;
    plan.width = (bits + plan.passes - 1) / plan.passes;
    for (int buffer = 0; buffer < ns_min(plan.passes, 2); buffer++) {
        plan.records[buffer] = scratch<uint64_t>(count).data;
        if (!is_packed) plan.positions[buffer] = scratch<int64_t>(count).data;
    }

    int64_t sizes = pointers.exists() ? static_cast<int64_t>(largest) + 1 : 0;
    int64_t shared = tiles > 1 ? plan.passes * (1 + kDigits + (tiles << plan.width)) : 0;
    Span<uint64_t> zeroed = sizes + shared ? zeros<uint64_t>(sizes + shared) : Span<uint64_t>{};
    if (sizes) plan.sizes = zeroed.data;
    if (tiles > 1) {
        plan.totals = zeroed.data + sizes;
        plan.states = plan.totals + plan.passes * kDigits;
        plan.tickets = zeroed.data + zeroed.size - plan.passes;
        launch(count_digits, ns_min(tiles, kMostCountingBlocks), plan);
    }
    int at_once = tiles > 1 ? 1 : plan.passes;
    for (int pass = 0; pass < plan.passes; pass += at_once) {
        launch(sort_tiles, tiles, plan, pass, pass + at_once);
    }
    if (sizes) sum_sizes(*this, zeroed.sub(0, sizes), pointers);

    int last = (plan.passes - 1) % 2;
    release(zeroed);
    deallocate(plan.records[1 - last]);
    deallocate(plan.positions[1 - last]);
    return {{plan.records[last], count}, {plan.positions[last], is_packed ? 0 : count}, plan.shift};
}

} // namespace NS_NAMESPACE
