#include "cuda/primitives/group_members.cuh"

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

} // namespace NS_NAMESPACE
