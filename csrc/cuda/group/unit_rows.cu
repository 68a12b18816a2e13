// Scaling rows to unit length.
#include "common/reduce.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/array.cuh"

namespace NS_NAMESPACE {

void unit_rows(Device &device, ns_matrix given_src, ns_matrix given_fallback, ns_result *result) {
    Matrix src = input_matrix(device, given_src), fallback = input_matrix(device, given_fallback);
    Numbers<char> out = result_matrix(device, result, src.type, src.rows, src.columns);
    device.for_each(src.rows, [=] NS_DEVICE(int64_t row) {
        ns_store_unit_row(out.bytes.data, src.through_row(row), fallback.through_row(row).data,
                          row);
    });
}

} // namespace NS_NAMESPACE
