// The positions of cells along space-filling curves. A thread reads its cell once, for all curves.
#include "common/curves.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

void curve_codes(Device &device, ns_ints given_cells, ns_ints given_batch, ns_curves curves,
                 ns_result *result) {
    Ints cells = device.input(given_cells), batch = device.input(given_batch);
    int64_t count = cells.size / 3;
    int depth = curves.depth;
    Span<int64_t> codes = device.result<int64_t>(result, count, curves.count);
    Report report(device);
    Fault stray_cell = report.fault([&device, cells, depth](int64_t at) {
        return ns_fail_cell(device.context, at, read_one(device, cells, at), depth);
    });
    Fault stray_item = report.index_fault(batch, given_batch.name, ns_batch_limit(depth));
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        auto read_axis = [&](int64_t at) {
            stray_cell.unless(ns_within(cells[at], int64_t{1} << depth), at);
            return static_cast<uint16_t>(cells[at]);
        };
        uint16_t first = read_axis(3 * i), second = read_axis(3 * i + 1);
        uint16_t third = read_axis(3 * i + 2);
        int64_t item = batch.exists() ? batch[i] : 0;
        stray_item.unless(ns_within(item, ns_batch_limit(depth)), i);
        for (int nth = 0; nth < curves.count; nth++) {
            bool swaps = ns_swaps_axes(curves.kinds[nth]);
            bool is_hilbert = ns_is_hilbert(curves.kinds[nth]);
            uint16_t x = swaps ? second : first, y = swaps ? first : second, z = third;
            for (int bit = depth - 1; is_hilbert && bit > 0; bit--) {
                ns_hilbert_round(&x, &y, &z, static_cast<uint16_t>(1 << bit));
            }
            codes[nth * count + i] = static_cast<int64_t>(static_cast<uint64_t>(item) << 3 * depth |
                                                          ns_curve_code(x, y, z, is_hilbert));
        }
    });
    report.wait();
}

} // namespace NS_NAMESPACE
