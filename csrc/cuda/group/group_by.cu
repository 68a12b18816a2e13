// Listing the members of each group.
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"

namespace NS_NAMESPACE {

void group_by(Device &device, ns_ints given, int64_t groups, ns_result *pointers,
              ns_result *order) {
    Report report(device);
    Index index = checked_index(report, given, groups);
    Groups out{device.result<int64_t>(pointers, index.groups + 1),
               device.result<int64_t>(order, given.count)};
    fill_groups(device, out, index);
    report.settle();
}

} // namespace NS_NAMESPACE
