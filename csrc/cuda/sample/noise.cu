// Arrays of random values.
#include "common/random.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/array.cuh"

namespace NS_NAMESPACE {

void random_bits(Device &device, int64_t count, uint64_t seed, ns_result *result) {
    Span<uint64_t> bits = device.result<uint64_t>(result, count);
    device.for_each(count, [=] NS_DEVICE(int64_t i) { bits[i] = ns_stream(seed, i); });
}

void random_normal(Device &device, int64_t count, ns_type type, double sigma, double limit,
                   uint64_t seed, ns_result *result) {
    Numbers<char> noise = result_matrix(device, result, type, count, 1);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        ns_store_real(noise.through(i), type, i, sigma * ns_draw_normal(ns_stream(seed, i), limit));
    });
}

} // namespace NS_NAMESPACE
