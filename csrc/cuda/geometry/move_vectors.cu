// Applying a run of moves in one pass over each array.
#include "common/geometry.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

void move_vectors(Device &device, const ns_vectors *arrays, int count, ns_moves moves) {
    Report report(device, count + 1);
    for (int i = 0; i < count; i++) {
        Matrix rows = input_matrix(device, arrays[i].rows);
        Numbers<char> out =
            result_matrix(device, arrays[i].out, rows.type, rows.rows, rows.columns);
        ns_vector_kind kind = arrays[i].kind;
        Fault fault;
        if (kind == NS_POSITIONS) {
            fault = report.fault([&device, rows](int64_t row) {
                int64_t at = 3 * row;
                while (ns_is_finite(read_real(device, rows, at))) at++;
                return ns_fail_coordinate(device.context, row, read_real(device, rows, at));
            });
        }
        device.for_each(rows.rows, [=] NS_DEVICE(int64_t row) {
            bool is_finite = ns_move_row(out.bytes.data, rows.through_row(row).data, rows.type,
                                         kind, row, &moves);
            if (kind == NS_POSITIONS) fault.unless(is_finite, row);
        });
    }
    report.settle();
}

} // namespace NS_NAMESPACE
