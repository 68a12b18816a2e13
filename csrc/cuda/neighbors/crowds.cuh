// The random neighbours of crowded queries. common/random_neighbors.h has the rules.
#pragma once

#include "common/random_neighbors.h"
#include "cuda/primitives/array.cuh"

namespace NS_NAMESPACE {

// Gives a planned grid its arrays.
inline void fill_crowd_grid(Device &device, ns_crowd_grid &grid) {
    Span<uint64_t> keys = device.scratch<uint64_t>(grid.points.rows);
    device.for_each(keys.size, [=] NS_DEVICE(int64_t id) {
        keys[id] = static_cast<uint64_t>(ns_bucket_of_point(&grid, id));
    });
    Span<int64_t> pointers = device.scratch<int64_t>(grid.buckets + 1);
    Sorted sorted = device.sort(keys, static_cast<uint64_t>(grid.buckets - 1), pointers);
    device.release(keys);
    Span<int32_t> starts = device.scratch<int32_t>(pointers.size);
    Span<int32_t> ids = device.scratch<int32_t>(grid.points.rows);
    device.for_each(ns_max(starts.size, ids.size), [=] NS_DEVICE(int64_t at) {
        if (at < starts.size) starts[at] = static_cast<int32_t>(pointers[at]);
        if (at < ids.size) ids[at] = static_cast<int32_t>(sorted.position(at));
    });
    device.release(sorted);
    device.release(pointers);
    grid.starts = starts.data;
    grid.ids = ids.data;
}

// Fills `chosen` with neighbours, and gives whether the tries were enough for that. Each lane makes
// a try, and the hits are then taken in their order.
NS_DEVICE inline bool pick_by_trying(Warp warp, const ns_crowd_grid &grid, const ns_tree &tree,
                                     const ns_crowd &crowd, Span<int64_t> chosen) {
    int64_t count = 0;
    for (int64_t first = 0; first < crowd.most_tries && count < chosen.size; first += kLanes) {
        PerLane<int> tried;
        warp.each([&](int lane) {
            int64_t nth = first + lane;
            tried[lane] =
                nth < crowd.most_tries ? int(ns_try_neighbor(&grid, &tree, &crowd, nth)) : -1;
        });
        uint32_t hits = warp.ballot([&](int lane) { return tried[lane] >= 0; });
        for (; hits && count < chosen.size; hits &= hits - 1) {
            int id = warp.of_lane(tried, ns_lowest_bit(hits));
            // A lane reads only the places that it has written.
            uint32_t repeats = warp.ballot([&](int lane) {
                bool is_held = false;
                for (int64_t at = lane; at < count; at += kLanes) is_held |= chosen[at] == id;
                return is_held;
            });
            if (repeats) continue;
            warp.each([&](int lane) {
                if (lane == count % kLanes) chosen[count] = id;
            });
            count++;
        }
    }
    return count == chosen.size;
}

} // namespace NS_NAMESPACE
