#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {

Set empty_set(Device &device, int64_t range) {
    // A spare word lets `range` itself be ranked.
    int64_t words = range / 64 + 1;
    Set set{device.scratch<uint64_t>(words), device.scratch<int64_t>(words + 1)};
    device.clear(set.bits);
    return set;
}

void count_members(Device &device, Set set) {
    fill_pointers(device, set.before,
                  [=] NS_DEVICE(int64_t w) { return ns_popcount(set.bits[w]); });
}

void release(Device &device, Set set) {
    device.release(set.bits);
    device.release(set.before);
}

Set set_of_flags(Device &device, Span<const uint8_t> flags) {
    Set set = empty_set(device, flags.size);
    Span<uint8_t> bytes = set.bits.as<uint8_t>();
    device.for_each(ns_ceil_div(flags.size, 8), [=] NS_DEVICE(int64_t byte) {
        unsigned bits = 0;
        for (int64_t i = 0; i < ns_min(8, flags.size - 8 * byte); i++)
            bits |= flags[8 * byte + i] << i;
        bytes[byte] = static_cast<uint8_t>(bits);
    });
    count_members(device, set);
    return set;
}

Set set_of_distinct(Report &report, Ints values, const char *name, int64_t range) {
    ns_context *context = report.device.context;
    Fault stray = report.index_fault(values, name, range);
    Fault repeat =
        report.fault([=](int64_t value) { return ns_fail_repeat(context, name, value); });
    Set set = empty_set(report.device, range);
    report.device.for_each(values.size, [=] NS_DEVICE(int64_t i) {
        int64_t value = values[i];
        if (stray.unless(ns_within(value, range), i)) repeat.unless(set.add(value), value);
    });
    count_members(report.device, set);
    return set;
}

void list_members(Device &device, Set set, Span<int64_t> out) {
    for_each_member(device, set,
                    [=] NS_DEVICE(int64_t member, int64_t rank) { out[rank] = member; });
}

} // namespace NS_NAMESPACE
