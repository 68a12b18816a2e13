// Three ways in which blocks hand results to each other, with the fault that the argument numbers.
// planted.py puts the faults of the scan and the select into a copy of the package's own sources.
__device__ int planted;

#include "checks.cuh"

#include "cuda/primitives/device.cu"
#include "cuda/primitives/gpu/radix_select.cu"

using namespace nagsample_cuda;

void test_scan(Device &device) {
    // Both halves of each sum matter, and a tile's own sum differs from its running sum in both.
    std::vector<int64_t> values(300 * gpu::kScanTile, 0x123456789), found(values.size() + 1);
    const int64_t *in = values.data();
    int64_t *out = found.data();
    device.scan(
        Jobs<int>{{int64_t(values.size()), 0}}, [=] __device__(int, int64_t i) { return in[i]; },
        [=] __device__(int, int64_t i, int64_t sum) { out[i] = sum; });
    std::inclusive_scan(values.begin(), values.end(), values.begin());
    CHECK(std::equal(values.begin(), values.end(), found.begin() + 1));
}

void test_select(Device &device) {
    constexpr int64_t kCount = 4 * gpu::kWindow, kWanted = 1000;
    std::vector<u64> keys(kCount);
    std::generate(keys.begin(), keys.end(), std::mt19937_64());
    int64_t pointers[] = {0, kCount};
    Cut cut = *device.cut_smallest({pointers, 2}, {keys.data(), kCount}, kWanted).data;
    CHECK(std::count_if(keys.begin(), keys.end(), [&](u64 key) { return key <= cut.key; }) ==
          kWanted);
}

// The look-back of a one-sweep sort. Each thread stands for a digit, and finds how many keys with
// that digit the tiles before its own have. A state has its Progress in the low two bits.
__global__ void count_before_tile(const u64 *counts, u64 *tickets, u64 *states, u64 *before) {
    int64_t digits = blockDim.x, tile = gpu::take_ticket(*tickets),
            at = tile * digits + threadIdx.x;
    auto publish = [&](u64 count, gpu::Progress progress) {
        if (planted == 6) {
            states[at] = count << 2 | progress;
        } else {
            atomic(states[at]).store(count << 2 | progress, kRelaxed);
        }
    };
    publish(planted == 2 ? 0 : counts[at], gpu::kOwnSum);
    u64 sum = 0;
    for (int64_t watched = at - digits; watched >= 0;) {
        u64 state = atomic(states[watched]).load(kRelaxed);
        sum += state >> 2;
        if ((state & 3) == gpu::kRunningSum) break;
        if ((state & 3) == gpu::kOwnSum) watched -= digits;
    }
    publish(sum + counts[at], gpu::kRunningSum);
    before[at] = sum;
}

void test_sort() {
    constexpr int kTiles = 60, kDigits = 64;
    std::vector<u64> counts(kTiles * kDigits), states(counts.size()), found(counts.size());
    std::iota(counts.begin(), counts.end(), 1);
    u64 tickets = 0;
    count_before_tile<<<kTiles, kDigits>>>(counts.data(), &tickets, states.data(), found.data());
    std::vector<u64> expected(counts.size());
    for (size_t at = kDigits; at < counts.size(); at++)
        expected[at] = expected[at - kDigits] + counts[at - kDigits];
    CHECK(found == expected);
}

int main(int, char **arguments) {
    int fault = atoi(arguments[1]);
    cudaMemcpyToSymbolAsync(planted, &fault, sizeof fault, 0, cudaMemcpyHostToDevice);
    ns_context context{};
    context.scratch = [](ns_context *, int64_t count, size_t bytes) {
        return malloc(count * bytes + 1);
    };
    context.release = [](ns_context *, void *scratch) { free(scratch); };
    Device device(&context);
    test_scan(device);
    test_select(device);
    test_sort();
    return failures != 0;
}
