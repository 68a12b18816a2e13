#include "cuda/primitives/group_members.cuh"

namespace NS_NAMESPACE {

int64_t infer_groups(Report &report, ns_ints index, Extent extent) {
    int64_t largest = ns_max(ns_integer_of_key(report.high(extent)), -1), groups = 0;
    require(ns_infer_groups(report.device.context, index, largest, &groups));
    return groups;
}

Extent queue_index_check(Report &report, ns_ints index, Ints values, int64_t groups) {
    if (report.device.context->trusted && groups > 0) return {};
    return extent_of_indices(report, values, index.name, groups);
}

Index finish_index_check(Report &report, ns_ints index, Ints values, int64_t groups,
                         Extent extent) {
    if (groups == NS_INFER || groups == 0) report.wait();
    return {values, groups == NS_INFER ? infer_groups(report, index, extent) : groups};
}

Index checked_index(Report &report, ns_ints index, int64_t groups) {
    Ints values = report.device.input(index);
    Extent extent = queue_index_check(report, index, values, groups);
    return finish_index_check(report, index, values, groups, extent);
}

Groups sort_into_groups(Device &device, Index index, Span<int64_t> pointers) {
    auto largest = static_cast<uint64_t>(ns_max(index.groups - 1, 0));
    return {pointers, device.sort(index.values.as<const uint64_t>(), largest, pointers)};
}

Set smallest_of_each(Device &device, Ints bounds, Span<const uint64_t> keys, int64_t k) {
    Span<Cut> cuts = device.cut_smallest(bounds, keys, k);
    Span<uint8_t> flags = device.scratch<uint8_t>(keys.size);
    for_each_element(device, bounds, keys.size, [=] NS_DEVICE(Element element) {
        Cut cut = cuts[element.segment];
        flags[element.at] = cut.admits(keys[element.at], element.at);
    });
    Set smallest = set_of_flags(device, flags);
    device.release(cuts);
    device.release(flags);
    return smallest;
}

} // namespace NS_NAMESPACE
