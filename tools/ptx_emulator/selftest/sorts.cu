// cub::DeviceRadixSort on a range of bits, beside a stable sort on the host.
#include "checks.cuh"

#include <cub/device/device_radix_sort.cuh>
#include <string>

extern "C" {
#include "../runtime/observer.h"
}

std::string launched;

bool sorts_right(int count, int first_bit, int end_bit, bool has_values) {
    std::mt19937_64 random(count);
    std::vector<u64> keys(count), sorted_keys(count);
    std::vector<s64> values(count), sorted_values(count);
    std::generate(keys.begin(), keys.end(), random);
    std::iota(values.begin(), values.end(), 0);
    size_t bytes = 0;
    auto sort = [&](void *scratch) {
        using cub::DeviceRadixSort;
        if (!has_values)
            return DeviceRadixSort::SortKeys(scratch, bytes, keys.data(), sorted_keys.data(),
                                             s64{count}, first_bit, end_bit);
        return DeviceRadixSort::SortPairs(scratch, bytes, keys.data(), sorted_keys.data(),
                                          values.data(), sorted_values.data(), s64{count},
                                          first_bit, end_bit);
    };
    if (sort(nullptr) || sort(std::vector<char>(bytes, char(kJunk)).data())) return false;

    auto bits = [&](s64 i) { return keys[i] << (64 - end_bit) >> (64 - end_bit + first_bit); };
    std::stable_sort(values.begin(), values.end(), [&](s64 a, s64 b) { return bits(a) < bits(b); });
    for (int i = 0; i < count; i++)
        if (sorted_keys[i] != keys[values[i]]) return false;
    return !has_values || sorted_values == values;
}

void test_sorts() {
    for (bool has_values : {false, true}) {
        CHECK(sorts_right(1, 0, 64, has_values));
        CHECK(sorts_right(700, 10, 23, has_values));
        CHECK(sorts_right(70001, 17, 36, has_values));
        CHECK(sorts_right(9000, 0, 64, has_values));
    }
    // Those sizes must reach both of CUB's ways.
    ptx_emulator_observer = [](const Cost *cost) { launched += cost->name; };
    CHECK(sorts_right(700, 0, 8, false) && launched.find("SingleTileKernel") != launched.npos);
    CHECK(sorts_right(9000, 0, 8, false) && launched.find("OnesweepKernel") != launched.npos);
    ptx_emulator_observer = nullptr;
}
