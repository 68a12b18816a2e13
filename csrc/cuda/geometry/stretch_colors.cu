// Stretching the contrast of each of three channels.
#include "common/geometry.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

void stretch_colors(Device &device, ns_matrix given, double blend, ns_result *result) {
    Matrix colors = input_matrix(device, given);
    Numbers<char> out = result_matrix(device, result, colors.type, colors.rows, 3);
    Report report(device);
    // For each channel: the complement of its least key, then its greatest key.
    Span<uint64_t> bounds = report.slots(6);
    int64_t count = 3 * colors.rows, lanes = 3 * ns_ceil_div(colors.rows, 16);
    device.for_each(lanes, [=] NS_DEVICE(int64_t lane) {
        uint64_t low = UINT64_MAX, high = 0;
        for (int64_t i = lane; i < count; i += lanes) {
            double value = colors.as_float(i);
            if (!ns_is_finite(value)) continue;
            uint64_t key = ns_key_of_float(value);
            low = key < low ? key : low;
            high = key > high ? key : high;
        }
        raise_to(bounds[lane % 3 * 2], ~low);
        raise_to(bounds[lane % 3 * 2 + 1], high);
    });
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        ns_contrast contrast = ns_contrast_of(ns_float_of_key(~bounds[i % 3 * 2]),
                                              ns_float_of_key(bounds[i % 3 * 2 + 1]), blend);
        ns_store_float(out.through(i), out.type, i,
                       colors.as_float(i) * contrast.gain + contrast.lift);
    });
}

} // namespace NS_NAMESPACE
