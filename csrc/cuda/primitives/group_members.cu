#include "cuda/primitives/group_members.cuh"

#include "cuda/kernels.cuh"

namespace NS_NAMESPACE {

Index checked_index(Report &report, ns_ints index, int64_t groups) {
    Ints values = report.device.input(index);
    Extent extent = extent_of_indices(report, values, index.name, groups);
    if (groups == NS_INFER || groups == 0) report.wait();
    if (groups == NS_INFER) {
        int64_t largest = ns_max(ns_whole_of_key(report.high(extent)), -1);
        require(ns_infer_groups(report.device.context, index, largest, &groups));
    }
    return {values, groups};
}

void sort_into_groups(Device &device, Groups out) {
    int64_t count = out.order.size;
    int group_bits = ns_bit_width(static_cast<uint64_t>(out.pointers.size - 1));
    // With the position in the key's low bits, the sort moves half the bytes that pairs would.
    int shift = ns_bit_width(static_cast<uint64_t>(count));
    if (shift + group_bits > 64) shift = 0;
    Span<uint64_t> keys = device.scratch<uint64_t>(count);
    Span<int64_t> positions = shift ? Span<int64_t>{} : device.scratch<int64_t>(count);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        keys[i] =
            static_cast<uint64_t>(out.order[i]) << shift | static_cast<uint64_t>(shift ? i : 0);
        if (!shift) positions[i] = i;
    });
    device.sort(keys, positions, shift, shift + group_bits);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        out.order[i] =
            shift ? static_cast<int64_t>(keys[i] & ((uint64_t{1} << shift) - 1)) : positions[i];
    });
    device.for_each(out.pointers.size, [=] NS_DEVICE(int64_t group) {
        out.pointers[group] = count_leading(
            count, [&](int64_t i) { return static_cast<int64_t>(keys[i] >> shift) < group; });
    });
    device.release(keys);
    device.release(positions);
}

Set smallest_of_each(Device &device, Ints bounds, Span<uint64_t> keys, int64_t k) {
    int64_t count = keys.size;
    Span<int64_t> by_key = device.scratch<int64_t>(count);
    device.for_each(count, [=] NS_DEVICE(int64_t i) { by_key[i] = i; });
    device.sort(keys, by_key, 0, 64);
    device.release(keys);
    Groups segments =
        fill_groups(device, scratch_groups(device, bounds.size - 1, count),
                    [=] NS_DEVICE(int64_t i) { return segment_of(bounds, by_key[i]); });
    Span<uint8_t> flags = device.scratch<uint8_t>(count);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        flags[by_key[segments.order[i]]] = i - bounds[segment_of(bounds, i)] < k;
    });
    device.release(by_key);
    device.release(segments.order);
    return set_of_flags(device, flags);
}

void group_by(Device &device, ns_ints given, int64_t groups, ns_result *pointers,
              ns_result *order) {
    Report report(device);
    Index index = checked_index(report, given, groups);
    Groups out{device.result<int64_t>(pointers, index.groups + 1),
               device.result<int64_t>(order, given.count)};
    fill_groups(device, out, index);
    report.settle();
}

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
