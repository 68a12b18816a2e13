// Copying chosen segments.
#pragma once

#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

// Waits, and throws unless the pointers ascend from 0 to `values`.
void check_pointers(Device &device, Ints pointers, const char *name, int64_t values);

// Writes the pointers that the segments `idx` have side by side, with a fault at a malformed one.
// An entry of `idx` that names no segment counts as empty; reporting it is the caller's task.
void pack_segments(Report &report, Ints pointers, const char *name, int64_t values, Ints idx,
                   Span<int64_t> packed);

// Where the element at `slot` of the packed segment `i` is among the values.
NS_DEVICE inline int64_t unpacked(Ints pointers, Ints idx, Ints packed, int64_t i, int64_t slot) {
    return pointers[idx[i]] + (slot - packed[i]);
}

} // namespace NS_NAMESPACE
