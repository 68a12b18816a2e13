#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {

Set empty_set(Device &device, int64_t range) { return {device.zeros<FlagWord>(range / 64 + 1)}; }

Set unfilled_set(Device &device, int64_t range) {
    return {device.scratch<FlagWord>(range / 64 + 1)};
}

void count_members(Device &device, const std::vector<Counted> &sets) {
    Jobs<Counted> jobs;
    for (const Counted &counted : sets) jobs.push_back({counted.set.words.size, counted});
    device.scan(
        jobs,
        [] NS_DEVICE(const Counted &counted, int64_t w) {
            return ns_popcount(counted.set.words[w].bits);
        },
        [] NS_DEVICE(const Counted &counted, int64_t w, int64_t before) {
            if (w < counted.set.words.size) {
                counted.set.words[w].before = before;
            } else {
                counted.total.set(before);
            }
        });
}

void count_members(Device &device, Set set, Total total) {
    count_members(device, std::vector<Counted>{{set, total}});
}

void release(Device &device, Set set) { device.release(set.words); }

Set set_of_flags(Device &device, Span<const uint8_t> flags, Total total) {
    return set_where(device, flags.size, [=] NS_DEVICE(int64_t i) { return flags[i] != 0; }, total);
}

Fault repeat_fault(Report &report, const char *name) {
    ns_context *context = report.device.context;
    return report.fault([=](int64_t value) { return ns_fail_repeat(context, name, value); });
}

Set set_of_distinct(Report &report, Ints values, const char *name, int64_t range) {
    Fault stray = report.index_fault(values, name, range), repeat = repeat_fault(report, name);
    Set set = empty_set(report.device, range);
    report.device.for_each(values.size, [=] NS_DEVICE(int64_t i) {
        int64_t value = values[i];
        if (stray.unless(ns_within(value, range), i)) repeat.unless(set.add_once(value), value);
    });
    return set;
}

void list_members(Device &device, Set set, Span<int64_t> out) {
    for_each_member(device, set,
                    [=] NS_DEVICE(int64_t member, int64_t rank) { out[rank] = member; });
}

} // namespace NS_NAMESPACE
