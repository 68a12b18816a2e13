// Picking segments of CSR pointers, and finding the segment of each element.
#include "cuda/kernels.cuh"
#include "cuda/primitives/gather.cuh"

namespace NS_NAMESPACE {

void gather_segments(Device &device, ns_ints given_pointers, int64_t values, ns_ints given_idx,
                     ns_result *new_pointers, ns_result *result) {
    Ints pointers = device.input(given_pointers), idx = device.input(given_idx);
    Report report(device);
    extent_of_indices(report, idx, given_idx.name, pointers.size - 1);
    Span<int64_t> packed = device.result<int64_t>(new_pointers, idx.size + 1);
    pack_segments(report, pointers, given_pointers.name, values, idx, packed);
    Span<uint64_t> total = report.watch(last_of(packed));
    report.wait();
    Span<int64_t> positions = device.result<int64_t>(result, report[total]);
    device.for_each(positions.size, [=] NS_DEVICE(int64_t slot) {
        positions[slot] = unpacked(pointers, idx, packed, segment_of(packed, slot), slot);
    });
}

void segment_owners(Device &device, ns_ints given, int64_t values, bool trusted,
                    ns_result *result) {
    Ints pointers = device.input(given);
    if (!trusted) check_pointers(device, pointers, given.name, values);
    Span<int64_t> owners = device.result<int64_t>(result, values);
    device.for_each(values, [=] NS_DEVICE(int64_t i) { owners[i] = segment_of(pointers, i); });
}

} // namespace NS_NAMESPACE
