// The mean of each target's neighbouring rows, weighted by inverse squared distance.
#include "common/interpolation.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

void interpolate_rows(Device &device, ns_matrix given_src, ns_ints given_index,
                      ns_matrix given_squares, ns_result *result, ns_result *result_shares) {
    Matrix src = input_matrix(device, given_src), squares = input_matrix(device, given_squares);
    Ints index = device.input(given_index);
    int64_t targets = squares.rows, k = squares.columns;
    Report report(device);
    Fault stray = report.index_fault(index, given_index.name, src.rows);
    Numbers<char> out = result_matrix(device, result, src.type, targets, src.columns);
    Numbers<char> shares = result_matrix(device, result_shares, src.type, targets, k);
    device.for_each(targets, [=] NS_DEVICE(int64_t target) {
        for (int64_t cell = target * k; cell < (target + 1) * k; cell++)
            stray.unless(index[cell] < src.rows, cell);
        ns_store_shares(index.data, squares.through_row(target), target, shares.bytes.data,
                        src.type);
    });
    device.for_each(targets * src.columns, [=] NS_DEVICE(int64_t i) {
        ns_matrix rows{src.bytes.data, src.type, src.rows, src.columns};
        double value = ns_interpolated(rows, index.data, shares.bytes.data, k, i / src.columns,
                                       i % src.columns);
        ns_store_float(out.through(i), src.type, i, value);
    });
    report.settle();
}

} // namespace NS_NAMESPACE
