#include "cuda/primitives/gather.cuh"

namespace NS_NAMESPACE {

ns_status fail_segment(Device &device, Ints pointers, const char *name, int64_t s, int64_t values) {
    std::vector<int64_t> ends = device.read(pointers.sub(s, 2));
    return ns_fail_segment(device.context, name, s, ends[0], ends[1], values);
}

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

} // namespace NS_NAMESPACE
