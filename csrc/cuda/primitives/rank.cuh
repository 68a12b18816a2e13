// Numbering keys by their rank among the distinct keys.
#pragma once

#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

// The keys lie in [low, high], or else the report has a fault. `ranks` may be `keys`. Gives the
// last position of each distinct key, made as `result`, or as scratch where that is null. Waits
// once.
Span<int64_t> rank_within(Report &report, Ints keys, int64_t low, int64_t high, Span<int64_t> ranks,
                          ns_result *result);

// The same, with one more wait to find the bounds.
Span<int64_t> rank(Device &device, Ints keys, Span<int64_t> ranks, ns_result *result);

} // namespace NS_NAMESPACE
