// Applying a run of moves in one pass over each array.
#include "common/geometry.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {
namespace {

struct MovedArray {
    Matrix rows;
    Span<char> out;
    ns_vector_kind kind;
    Fault fault;
};

} // namespace

void move_vectors(Device &device, const ns_vectors *arrays, int count, ns_moves moves) {
    Report report(device, count + 1);
    Jobs<MovedArray> jobs;
    for (int i = 0; i < count; i++) {
        Matrix rows = input_matrix(device, arrays[i].rows);
        Numbers<char> out =
            result_matrix(device, arrays[i].out, rows.type, rows.rows, rows.columns);
        Fault fault;
        if (arrays[i].kind == NS_POSITIONS) {
            fault = report.fault([&device, rows](int64_t row) {
                int64_t at = 3 * row;
                while (ns_is_finite(read_float(device, rows, at))) at++;
                return ns_fail_coordinate(device.context, row, read_float(device, rows, at));
            });
        }
        jobs.push_back({rows.rows, {rows, out.bytes, arrays[i].kind, fault}});
    }
    device.for_each(jobs, [=] NS_DEVICE(const MovedArray &array, int64_t row) {
        bool is_finite = ns_move_row(array.out.data, array.rows.through_row(row).data,
                                     array.rows.type, array.kind, row, &moves);
        if (array.kind == NS_POSITIONS) array.fault.unless(is_finite, row);
    });
    report.settle();
}

} // namespace NS_NAMESPACE
