// Uniform subsets of many segments at once, at a cost that follows what is drawn.
#pragma once

#include "common/sample.h"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {

// Segment s has the elements from bounds[s], and draws those of the result from pointers[s].
struct Subsets {
    Ints bounds, pointers, ids; // Without ids, a segment's id is its position.
    uint64_t seed;

    NS_DEVICE ns_subset operator()(int64_t s) const {
        return ns_plan_subset(seed, ids.exists() ? ids[s] : s, bounds[s + 1] - bounds[s],
                              pointers[s + 1] - pointers[s]);
    }
};

// Pointers to each segment's steps of Floyd's method.
Span<int64_t> plan_steps(Device &device, Subsets subsets, Total total);

// The counts that the host has waited for: of elements, of steps, and of elements drawn.
struct SubsetCounts {
    int64_t range, steps, drawn;
};

// The elements that the steps take, in either of two forms.
Set take_as_set(Device &device, Subsets subsets, Ints steps, SubsetCounts counts);
Sorted take_as_list(Device &device, Subsets subsets, Ints steps, SubsetCounts counts);

// How the elements of one segment find their slots, given the set that the steps took.
struct alignas(16) Placement {
    int64_t offset, leaves_out;
};

Span<Placement> place_subsets(Device &device, Subsets subsets, Ints steps);

// Runs emit(slot, segment, nth, element) for each drawn element, which is the nth of its segment.
// Slots ascend with the elements.
template <typename Emit>
void draw_subsets(Device &device, Subsets subsets, Ints steps, SubsetCounts counts, Emit emit) {
    // Up to this many elements for each drawn one, visiting them all costs less than a sort.
    constexpr int64_t kDenseDraw = 16;
    if (counts.drawn == 0) return;
    if (counts.range / kDenseDraw <= counts.drawn) {
        Set taken = take_as_set(device, subsets, steps, counts);
        Span<Placement> placements = place_subsets(device, subsets, steps);
        for_each_element(device, subsets.bounds, counts.range, [=] NS_DEVICE(Element element) {
            Placement placement = placements[element.segment];
            FlagWord word = taken.words[element.at / 64];
            if (static_cast<int64_t>(word.bits >> (element.at % 64) & 1) == placement.leaves_out)
                return;
            int64_t rank = Set::rank_in(word, element.at);
            emit(placement.offset + (placement.leaves_out ? element.at - rank : rank),
                 element.segment, element.nth, element.at);
        });
        device.release(placements);
        release(device, taken);
        return;
    }
    Sorted taken = take_as_list(device, subsets, steps, counts);
    for_each_element(device, subsets.pointers, counts.drawn, [=] NS_DEVICE(Element slot) {
        int64_t s = slot.segment, first = steps[s], count = steps[s + 1] - first;
        auto own = [&](int64_t i) { return static_cast<int64_t>(taken.key(first + i)); };
        int64_t element = subsets.bounds[s] + slot.nth;
        if (count == subsets.pointers[s + 1] - subsets.pointers[s]) {
            element = own(slot.nth);
        } else {
            element += count_leading(count, [&](int64_t i) { return own(i) - i <= element; });
        }
        emit(slot.at, s, element - subsets.bounds[s], element);
    });
    device.release(taken);
}

} // namespace NS_NAMESPACE
