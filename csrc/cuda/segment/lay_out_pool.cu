// Listing each item's rows by group, so that a pool reads each group in one stretch.
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"
#include "cuda/segment/items.cuh"

namespace NS_NAMESPACE {

void lay_out_pool(Device &device, ns_items given_items, ns_ints pool_index, int64_t group_count,
                  ns_pool_layout out) {
    ns_items items = segment::input_items(device, given_items);
    Report report(device);
    segment::check_items(report, items);
    Index index = checked_index(report, pool_index, group_count);
    int64_t groups = index.groups;
    // It first holds each position's group.
    Span<int64_t> order = device.result<int64_t>(out.order, items.rows);
    device.for_each(items.rows,
                    [=] NS_DEVICE(int64_t at) { order[at] = index(ns_row_at(items, at)); });
    Groups members = sort_into_groups(device, {order, groups});

    Fault split =
        report.fault([&](int64_t group) { return ns_fail_split_group(device.context, group); });
    Span<int64_t> owners = device.scratch<int64_t>(groups);
    Span<int64_t> pointers = device.result<int64_t>(out.pointers, items.count + 2);
    device.for_each(ns_max(groups, pointers.size), [=] NS_DEVICE(int64_t i) {
        if (i < pointers.size) pointers[i] = ns_item_start(items, ns_min(i, items.count));
        if (i >= groups) return;
        int64_t start = members.pointers[i], stop = members.pointers[i + 1];
        int64_t item = start < stop ? ns_item_at(items, members.member(start)) : items.count;
        owners[i] = item;
        if (start < stop)
            split.unless(members.member(stop - 1) < ns_item_start(items, item + 1), i);
    });
    Groups by_item = sort_into_groups(device, {owners, items.count + 1},
                                      device.result<int64_t>(out.group_pointers, items.count + 2));

    Span<int64_t> group_order = device.result<int64_t>(out.group_order, groups);
    Span<int64_t> member_pointers = device.result<int64_t>(out.member_pointers, groups + 1);
    fill_pointers(device, member_pointers, [=] NS_DEVICE(int64_t nth) {
        int64_t group = group_order[nth] = by_item.member(nth);
        return members.pointers[group + 1] - members.pointers[group];
    });
    for_each_element(device, member_pointers, items.rows, [=] NS_DEVICE(Element element) {
        int64_t start = members.pointers[group_order[element.segment]];
        order[element.at] = ns_row_at(items, members.member(start + element.nth));
    });
    report.settle();
}

} // namespace NS_NAMESPACE
