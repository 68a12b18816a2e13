// Listing the members of each group.
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"

namespace NS_NAMESPACE {

void group_by(Device &device, ns_ints given, int64_t groups, ns_result *pointers,
              ns_result *order) {
    Report report(device);
    Index index = checked_index(report, given, groups);
    Groups sorted =
        sort_into_groups(device, index, device.result<int64_t>(pointers, index.groups + 1));
    Span<int64_t> out = device.result<int64_t>(order, given.count);
    device.for_each(out.size, [=] NS_DEVICE(int64_t at) { out[at] = sorted.member(at); });
    report.settle();
}

} // namespace NS_NAMESPACE
