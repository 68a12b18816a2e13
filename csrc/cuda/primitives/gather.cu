#include "cuda/primitives/gather.cuh"

namespace NS_NAMESPACE {
namespace {

NS_DEVICE bool is_segment(Ints pointers, int64_t s, int64_t values) {
    return pointers[s] >= 0 && pointers[s] <= pointers[s + 1] && pointers[s + 1] <= values;
}

ns_status fail_segment(Device &device, Ints pointers, const char *name, int64_t s, int64_t values) {
    std::vector<int64_t> ends = device.read(pointers.sub(s, 2));
    return ns_fail_segment(device.context, name, s, ends[0], ends[1], values);
}

} // namespace

void check_pointers(Device &device, Ints pointers, const char *name, int64_t values) {
    int64_t segments = pointers.size - 1;
    Report report(device);
    Fault ends = report.fault([&](int64_t) {
        return ns_fail_ends(device.context, name, read_one(device, pointers, 0),
                            read_one(device, pointers, segments), values);
    });
    Fault malformed =
        report.fault([&](int64_t s) { return fail_segment(device, pointers, name, s, values); });
    device.for_each(pointers.size, [=] NS_DEVICE(int64_t s) {
        if (s < segments) {
            malformed.unless(is_segment(pointers, s, values), s);
        } else {
            ends.unless(pointers[0] == 0 && pointers[s] == values, 0);
        }
    });
    report.wait();
}

void pack_segments(Report &report, Ints pointers, const char *name, int64_t values, Ints idx,
                   Span<int64_t> packed) {
    Device &device = report.device;
    Fault malformed = report.fault([=, &device](int64_t i) {
        return fail_segment(device, pointers, name, read_one(device, idx, i), values);
    });
    fill_pointers(device, packed, [=] NS_DEVICE(int64_t i) -> int64_t {
        int64_t s = idx[i];
        if (!ns_within(s, pointers.size - 1)) return 0;
        return malformed.unless(is_segment(pointers, s, values), i) ? pointers[s + 1] - pointers[s]
                                                                    : 0;
    });
}

} // namespace NS_NAMESPACE
