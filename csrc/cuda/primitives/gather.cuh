// Checking the CSR pointers that segments are gathered by.
#pragma once

#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

// Waits, and throws unless the pointers ascend from 0 to `values`.
void check_pointers(Device &device, Ints pointers, const char *name, int64_t values);

NS_DEVICE inline bool is_segment(Ints pointers, int64_t s, int64_t values) {
    return pointers[s] >= 0 && pointers[s] <= pointers[s + 1] && pointers[s + 1] <= values;
}

// The size of segment `s`, with a fault at `position` if it is malformed. Then it counts as empty.
NS_DEVICE inline int64_t checked_size(Ints pointers, int64_t s, int64_t values, Fault malformed,
                                      int64_t position) {
    if (!malformed.unless(is_segment(pointers, s, values), position)) return 0;
    return pointers[s + 1] - pointers[s];
}

ns_status fail_segment(Device &device, Ints pointers, const char *name, int64_t s, int64_t values);

} // namespace NS_NAMESPACE
