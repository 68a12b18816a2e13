// Logarithms and powers with the same bits on every device.
#include "common/shapes.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/array.cuh"

namespace NS_NAMESPACE {

void log_or_power(Device &device, ns_matrix given, double exponent, ns_result *result) {
    Matrix values = input_matrix(device, given);
    Span<double> out = device.result<double>(result, values.rows, values.columns);
    device.for_each(out.size, [=] NS_DEVICE(int64_t i) {
        ns_store_float(&out[i], NS_F64, 0, ns_log_or_power(values.as_float(i), exponent));
    });
}

} // namespace NS_NAMESPACE
