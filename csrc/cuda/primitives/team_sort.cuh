// Bitonic sorts by one team, for the short lists that belong to one query or one edge.
#pragma once

#include "cuda/primitives/device.cuh"

namespace NS_NAMESPACE {

// Each lane compares its value with that of lane ^ bits. Of the two lanes, the one whose bit
// `deciding` is clear keeps the smaller.
template <typename T>
NS_DEVICE void order_lanes(Warp warp, PerLane<T> &values, int bits, int deciding) {
    PerLane<T> others = warp.swapped(values, bits);
    warp.each([&](int lane) {
        if ((others[lane] < values[lane]) == !(lane & deciding)) values[lane] = others[lane];
    });
}

// Sorts each run of `size` lanes whose values first rise and then fall, or a rotation of that.
template <typename T> NS_DEVICE void merge_lanes(Warp warp, PerLane<T> &values, int size = kLanes) {
    NS_UNROLL
    for (int step = kLanes / 2; step > 0; step /= 2) {
        if (step < size) order_lanes(warp, values, step, step);
    }
}

template <typename T> NS_DEVICE void sort_lanes(Warp warp, PerLane<T> &values) {
    NS_UNROLL
    for (int size = 2; size <= kLanes; size *= 2) {
        order_lanes(warp, values, size - 1, size / 2);
        merge_lanes(warp, values, size / 2);
    }
}

// In place. The team meets before and after.
template <typename Workers> NS_DEVICE void sort_in_team(Workers team, Span<int64_t> values) {
    team.meet();
    if (values.size <= kLanes) {
        team.each_warp([&](Warp warp, int number) {
            if (number > 0) return;
            PerLane<int64_t> held;
            warp.each(
                [&](int lane) { held[lane] = lane < values.size ? values[lane] : INT64_MAX; });
            sort_lanes(warp, held);
            warp.each([&](int lane) {
                if (lane < values.size) values[lane] = held[lane];
            });
        });
        team.meet();
        return;
    }
    for (int64_t size = 2; size / 2 < values.size; size *= 2) {
        for (int64_t step = size / 2; step > 0; step /= 2) {
            team.each([&](int rank) {
                for (int64_t pair = rank;; pair += Workers::kSize) {
                    int64_t i = pair + (pair & -step), j = i ^ (2 * step == size ? size - 1 : step);
                    if (i >= values.size) break;
                    if (j >= values.size) continue;
                    int64_t a = values[i], b = values[j];
                    if (a <= b) continue;
                    values[i] = b;
                    values[j] = a;
                }
            });
            team.meet();
        }
    }
}

} // namespace NS_NAMESPACE
