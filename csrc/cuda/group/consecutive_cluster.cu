// Renumbering values without gaps.
#include "cuda/kernels.cuh"
#include "cuda/primitives/rank.cuh"

namespace NS_NAMESPACE {

void consecutive_cluster(Device &device, ns_ints src, ns_result *inverse, ns_result *perm) {
    rank(device, device.input(src), device.result<int64_t>(inverse, src.count), perm);
}

void consecutive_below(Device &device, ns_ints src, int64_t limit, ns_result *inverse,
                       ns_result *perm) {
    Report report(device);
    Ints keys = device.input(src);
    extent_of_indices(report, keys, src.name, limit);
    rank_within(report, keys, 0, limit - 1, device.result<int64_t>(inverse, src.count), perm);
}

} // namespace NS_NAMESPACE
