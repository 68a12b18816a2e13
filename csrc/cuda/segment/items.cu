#include "cuda/segment/items.cuh"

namespace NS_NAMESPACE::segment {

ns_items input_items(Device &device, ns_items given) {
    return {device.input(given.pointers, given.count + 1).data,
            device.input(given.order, given.rows).data, given.count, given.rows, given.name};
}

void check_items(Report &report, ns_items items) {
    if (!items.pointers) return;
    Device &device = report.device;
    ns_context *context = device.context;
    Fault disorder =
        report.fault([=](int64_t at) { return ns_fail_item_start(context, items, at); });
    Fault unlisted =
        report.fault([=](int64_t row) { return ns_fail_unlisted_row(context, items, row); });
    // A repeated or stray value leaves some row out.
    Span<uint8_t> is_listed = device.zeros<uint8_t>(items.order ? items.rows : 0);
    device.for_each(ns_max(is_listed.size, items.count + 1), [=] NS_DEVICE(int64_t at) {
        if (at <= items.count) disorder.unless(ns_is_item_start(items, at), at);
        if (at < is_listed.size && ns_within(items.order[at], items.rows)) {
            ns_raise_flag(&is_listed[items.order[at]]);
        }
    });
    device.for_each(is_listed.size,
                    [=] NS_DEVICE(int64_t row) { unlisted.unless(is_listed[row], row); });
}

void check_items(Device &device, std::initializer_list<ns_items> all) {
    if (device.context->trusted) return;
    Report report(device);
    for (ns_items items : all) check_items(report, items);
    report.settle();
}

} // namespace NS_NAMESPACE::segment
