// Uniform subsets of many segments at once, at a cost that follows what is drawn.
#pragma once

#include "common/sample.h"
#include "cuda/primitives/report.cuh"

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
Span<int64_t> plan_steps(Device &device, Subsets subsets);

// Writes the drawn elements, ascending. All are below `range`; `steps` ends with `step_count`.
void draw_subsets(Device &device, Subsets subsets, int64_t range, Ints steps, int64_t step_count,
                  Span<int64_t> out);

} // namespace NS_NAMESPACE
