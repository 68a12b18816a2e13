// Giving float32 positions the coordinates that they had in their file.
#include "common/exact_positions.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

void exact_positions(Device &device, ns_matrix given_pos, ns_matrix given_grids,
                     ns_ints given_batch, ns_result *result) {
    auto pos = input_matrix(device, given_pos).bytes.as<const float>();
    auto grids = input_matrix(device, given_grids).bytes.as<const double>();
    Ints batch = device.input(given_batch);
    int64_t items = given_grids.rows;
    Report report(device);
    Fault stray = report.index_fault(batch, given_batch.name, items);
    Span<double> out = device.result<double>(result, given_pos.rows, 3);
    device.for_each(out.size, [=] NS_DEVICE(int64_t i) {
        int64_t item = batch.size ? batch[i / 3] : 0;
        if (!stray.unless(ns_within(item, items), i / 3)) return;
        double exact = ns_exact_coordinate(pos[i], &grids[NS_GRID_NUMBERS * item], i % 3);
        ns_store_float(&out[i], NS_F64, 0, exact);
    });
    report.settle();
}

} // namespace NS_NAMESPACE
