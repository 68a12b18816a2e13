// Renumbering values without gaps.
#include "cuda/kernels.cuh"
#include "cuda/primitives/rank.cuh"

namespace NS_NAMESPACE {

void consecutive_cluster(Device &device, ns_ints src, ns_result *inverse, ns_result *perm) {
    rank(device, device.input(src), device.result<int64_t>(inverse, src.count), perm);
}

} // namespace NS_NAMESPACE
