// Where each group's minimum or maximum came from.
#include "common/reduce.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

void first_holders(Device &device, ns_matrix given_src, ns_ints given_index,
                   ns_matrix given_extremes, ns_result *result) {
    Matrix src = input_matrix(device, given_src), extremes = input_matrix(device, given_extremes);
    Ints index = device.input(given_index);
    Report report(device);
    Fault stray = report.index_fault(index, given_index.name, extremes.rows);
    Span<int64_t> rows = device.result<int64_t>(result, extremes.rows, src.columns);
    device.for_each(ns_max(rows.size, index.size), [=] NS_DEVICE(int64_t i) {
        if (i < rows.size) rows[i] = src.rows;
        if (i < index.size) stray.unless(ns_within(index[i], extremes.rows), i);
    });
    device.for_each(src.rows * src.columns, [=] NS_DEVICE(int64_t i) {
        int64_t row = i / src.columns, group = index[row];
        if (!ns_within(group, extremes.rows)) return;
        int64_t at = group * src.columns + i % src.columns;
        bool holds = ns_is_float(src.type)
                         ? ns_holds_extreme(src.as_float(i), extremes.as_float(at))
                         : src.as_integer(i) == extremes.as_integer(at);
        if (holds) atomic(rows[at]).fetch_min(row, kRelaxed);
    });
    report.settle();
}

} // namespace NS_NAMESPACE
