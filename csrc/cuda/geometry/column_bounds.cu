// The least and the greatest value of each column.
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

void column_bounds(Device &device, ns_matrix given, ns_result *result) {
    Matrix pos = input_matrix(device, given);
    Report report(device, 2 * pos.columns + 1);
    Fault non_finite = coordinate_fault(report, pos);
    Extent extent = find_extent(report, pos.rows, pos.columns, [=] NS_DEVICE(int64_t i) {
        double value = pos.as_float(i);
        non_finite.unless(ns_is_finite(value), i);
        return ns_key_of_float(value + 0.0); // Adding 0 gives both zeros one sign.
    });
    Numbers<char> bounds = result_matrix(device, result, pos.type, 2, pos.columns);
    device.for_each(pos.columns, [=] NS_DEVICE(int64_t column) {
        int64_t upper = bounds.columns + column;
        char *out = bounds.through(upper);
        ns_store_float(out, bounds.type, column, ns_float_of_key(~extent.slots[2 * column]));
        ns_store_float(out, bounds.type, upper, ns_float_of_key(extent.slots[2 * column + 1]));
    });
    report.wait();
}

} // namespace NS_NAMESPACE
