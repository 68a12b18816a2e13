// Counting the labels of each group.
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"

namespace NS_NAMESPACE {

void histogram(Device &device, ns_ints given_labels, ns_ints given_index, int64_t groups,
               int64_t bins, ns_stray_labels strays, ns_result *result) {
    Report report(device);
    Ints labels = device.input(given_labels), values = device.input(given_index);
    Fault outside = report.index_fault(values, given_index.name, groups);
    Extent extent{};
    Fault stray = report.fault([&](int64_t i) {
        // As on the CPU, an index that is too sparse is refused first.
        if (extent.slots.exists()) infer_groups(report, given_index, extent);
        return ns_fail_label(device.context, i, read_one(device, labels, i), bins);
    });
    auto check_label = [=] NS_DEVICE(int64_t i) {
        if (strays == NS_STRAY_FAILS) stray.unless(ns_within(labels[i], bins), i);
    };
    // The pass that finds the count of groups checks the labels too, so one wait serves both.
    if (groups == NS_INFER) {
        extent = find_extent(report, values.size, 1, [=] NS_DEVICE(int64_t i) {
            int64_t value = values[i];
            outside.unless(value >= 0, i);
            check_label(i);
            return ns_key_of_integer(value);
        });
        report.wait();
        groups = infer_groups(report, given_index, extent);
    }
    Span<uint64_t> counts = device.result<uint64_t>(result, groups, bins);
    device.clear(counts);
    device.accumulate<Join::kSum>(
        labels.size, counts, [=] NS_DEVICE(const Totals<Join::kSum> &totals, int64_t i) {
            int64_t group = values[i], bin = ns_bin_of(labels[i], bins, strays);
            if (!outside.unless(ns_within(group, groups), i)) return;
            if (bin < 0) return check_label(i);
            totals.join(group * bins + bin, 1);
        });
    report.settle();
}

} // namespace NS_NAMESPACE
