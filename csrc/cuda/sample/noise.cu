// Arrays of random values.
#include "common/noise.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/array.cuh"

namespace NS_NAMESPACE {

void random_bits(Device &device, int64_t count, uint64_t seed, ns_result *result) {
    Span<uint64_t> bits = device.result<uint64_t>(result, count);
    device.for_each(count, [=] NS_DEVICE(int64_t i) { bits[i] = ns_stream(seed, i); });
}

void add_noise(Device &device, ns_matrix given, double sigma, double trunc, uint64_t seed,
               ns_result *result) {
    Matrix values = input_matrix(device, given);
    Numbers<char> out = result_matrix(device, result, values.type, values.rows, values.columns);
    ns_noise noise = ns_noise_of(sigma, trunc);
    device.for_each(values.rows * values.columns, [=] NS_DEVICE(int64_t i) {
        auto counter = static_cast<uint32_t>(i % NS_NOISE_RUN);
        float drawn = ns_draw_noise(noise, ns_stream(seed, i / NS_NOISE_RUN), counter);
        ns_store_noisy(out.through(i), values.through(i), values.type, i, drawn);
    });
}

} // namespace NS_NAMESPACE
