// Counting the labels of each group.
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"

namespace NS_NAMESPACE {

// By sorting, as atomic additions would queue up at the bins of a huge group.
void histogram(Device &device, ns_ints given_labels, ns_ints given_index, int64_t groups,
               int64_t bins, ns_stray_labels strays, ns_result *result) {
    Report report(device);
    Index index = checked_index(report, given_index, groups);
    Ints labels = device.input(given_labels);
    Fault stray = report.fault([&](int64_t i) {
        return ns_fail_label(device.context, i, read_one(device, labels, i), bins);
    });
    Span<int64_t> counts = device.result<int64_t>(result, index.groups, bins), no_values;
    device.clear(counts);
    Span<uint64_t> cells = device.scratch<uint64_t>(labels.size);
    device.for_each(labels.size, [=] NS_DEVICE(int64_t i) {
        int64_t bin = ns_bin_of(labels[i], bins, strays);
        stray.unless(bin >= 0 || strays != NS_STRAY_FAILS, i);
        cells[i] = static_cast<uint64_t>(bin >= 0 ? index(i) * bins + bin : counts.size);
    });
    device.sort(cells, no_values, 0, ns_bit_width(static_cast<uint64_t>(counts.size)));
    // A run's count is its end less its start.
    device.for_each(cells.size, [=] NS_DEVICE(int64_t i) {
        auto cell = static_cast<int64_t>(cells[i]);
        bool starts = i == 0 || cells[i - 1] != cells[i];
        bool ends = i + 1 == cells.size || cells[i + 1] != cells[i];
        if (cell == counts.size || !(starts || ends)) return;
        atomic(counts[cell]).fetch_add((ends ? i + 1 : 0) - (starts ? i : 0), kRelaxed);
    });
    report.wait();
}

} // namespace NS_NAMESPACE
