// Picking segments of CSR pointers, and finding the segment of each element.
#include "cuda/kernels.cuh"
#include "cuda/primitives/gather.cuh"

namespace NS_NAMESPACE {

void gather_segments(Device &device, ns_ints given_pointers, int64_t values, ns_ints given_idx,
                     ns_result *new_pointers, ns_result *result) {
    Ints pointers = device.input(given_pointers), idx = device.input(given_idx);
    Report report(device);
    Fault stray = report.index_fault(idx, given_idx.name, pointers.size - 1);
    Fault malformed = report.fault([&](int64_t i) {
        return fail_segment(device, pointers, given_pointers.name, read_one(device, idx, i),
                            values);
    });
    Span<int64_t> packed = device.result<int64_t>(new_pointers, idx.size + 1);
    Total total = report.total();
    auto size_of = [=] NS_DEVICE(int64_t i) -> int64_t {
        if (!stray.unless(ns_within(idx[i], pointers.size - 1), i)) return 0;
        return checked_size(pointers, idx[i], values, malformed, i);
    };
    fill_pointers(device, packed, size_of, total);
    report.wait();
    Span<int64_t> positions = device.result<int64_t>(result, report[total]);
    for_each_element(device, packed, positions.size, [=] NS_DEVICE(Element element) {
        positions[element.at] = pointers[idx[element.segment]] + element.nth;
    });
}

void segment_owners(Device &device, ns_ints given, int64_t values, bool trusted,
                    ns_result *result) {
    Ints pointers = device.input(given);
    if (!trusted) check_pointers(device, pointers, given.name, values);
    Span<int64_t> owners = device.result<int64_t>(result, values);
    for_each_element(device, pointers, values,
                     [=] NS_DEVICE(Element element) { owners[element.at] = element.segment; });
}

} // namespace NS_NAMESPACE
