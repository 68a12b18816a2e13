// Random samples and noise.
#include <cmath>

#include "ops/call.h"
#include "ops/checks.h"
#include "ops/library.h"

namespace nagsample {
namespace {

ns_quota checked_quota(int64_t n_max, int64_t n_min) {
    check_not_negative(n_max, "n_max");
    TORCH_CHECK_VALUE(n_max == 0 || (0 <= n_min && n_min <= n_max),
                      "n_min must be from 0 to n_max (", n_max, "), but is ", n_min);
    return {n_max, n_min};
}

ns_mask checked_mask(Call &call, const OptionalTensor &mask, int64_t length) {
    if (!mask || mask->scalar_type() != at::kBool) return {nullptr, call.ints(mask, "mask")};
    check_dimensions(*mask, "mask", 1);
    TORCH_CHECK_VALUE(mask->size(0) == length, "mask has length ", mask->size(0),
                      ", but index has length ", length);
    return {static_cast<const uint8_t *>(call.packed(*mask, "mask")), {}};
}

TensorPair sample_segments(const Tensor &index, const OptionalTensor &ids, int64_t n_max,
                           int64_t n_min, const OptionalTensor &mask, std::optional<int64_t> seed) {
    Call call("index", device_of(index, "index"));
    ns_ints members = call.ints(index, "index");
    ns_result *idx = call.result(), *pointers = call.result();
    call.run(&ns_backend::sparse_sample, members, call.ints(ids, "ids"),
             checked_quota(n_max, n_min), checked_mask(call, mask, members.count), call.seed(seed),
             idx, pointers);
    return {call.take(idx), call.take(pointers)};
}

TensorPair sparse_sample(const Tensor &index, int64_t n_max, int64_t n_min,
                         const OptionalTensor &mask, std::optional<int64_t> seed) {
    return sample_segments(index, std::nullopt, n_max, n_min, mask, seed);
}

Tensor sample_counts(const Tensor &sizes, int64_t n_max, int64_t n_min) {
    Call call("sizes", device_of(sizes, "sizes"), Capture::kAllowed);
    ns_result *counts = call.result();
    call.run(&ns_backend::sample_counts, call.ints(sizes, "sizes"), checked_quota(n_max, n_min),
             counts);
    return call.take(counts);
}

Tensor random_subset(int64_t n, int64_t k, std::optional<int64_t> seed,
                     std::optional<at::Device> device) {
    check_not_negative(n, "n");
    Call call("device", device.value_or(at::kCPU), Capture::kAllowed);
    ns_result *idx = call.result();
    call.run(&ns_backend::random_subset, n, checked_count(std::min(k, n), "k"), call.seed(seed),
             idx);
    return call.take(idx);
}

Tensor weighted_sample(const Tensor &weights, int64_t k, std::optional<int64_t> seed) {
    Call call("weights", device_of(weights, "weights"));
    check_dimensions(weights, "weights", 1);
    check_not_negative(k, "k");
    Tensor values = weights.scalar_type() == at::kUInt64 ? weights.to(at::kDouble) : weights;
    ns_result *idx = call.result();
    call.run(&ns_backend::weighted_sample, call.matrix(values, "weights"), k, call.seed(seed), idx);
    return call.take(idx);
}

Tensor node_weights(const OptionalTensor &sizes, const OptionalTensor &class_counts,
                    bool proportional) {
    TORCH_CHECK_VALUE(sizes || class_counts, "sizes or class_counts must be given");
    Call call("sizes", device_of(sizes ? *sizes : *class_counts, "sizes"), Capture::kAllowed);
    ns_ints by_size = call.ints(sizes, "sizes"), by_class = call.ints(class_counts, "class_counts");
    int64_t nodes = sizes ? by_size.count : by_class.count;
    check_length(by_class, nodes, "sizes");
    ns_result *weights = call.result({kRows}, at::kDouble);
    call.run(&ns_backend::node_weights, nodes, by_size, by_class, proportional, weights);
    return call.take(weights);
}

Tensor random_bits(int64_t n, std::optional<int64_t> seed, at::Device device) {
    Call call("device", device, Capture::kAllowed);
    ns_result *bits = call.result();
    call.run(&ns_backend::random_bits, checked_count(n, "n"), call.seed(seed), bits);
    return call.take(bits);
}

Tensor add_noise(const Tensor &values, double sigma, double trunc, std::optional<int64_t> seed) {
    Call call("values", device_of(values, "values"), Capture::kAllowed);
    TORCH_CHECK_TYPE(values.is_floating_point(), "values must hold floats, not ",
                     type_name(values.scalar_type()));
    TORCH_CHECK_VALUE(sigma > 0 && std::isfinite(sigma), "sigma must be positive, but is ", sigma);
    ns_matrix matrix = call.matrix(values, "values");
    ns_result *out = call.result_like(values, values.scalar_type());
    call.run(&ns_backend::add_noise, matrix, sigma, trunc > 0 ? trunc : INFINITY, call.seed(seed),
             out);
    return call.take(out);
}

} // namespace

TORCH_LIBRARY_FRAGMENT(nagsample, library) {
    define_random(library,
                  "sparse_sample(Tensor index, int n_max=32, int n_min=1, Tensor? mask=None, "
                  "int? seed=None) -> (Tensor, Tensor)",
                  &sparse_sample);
    define_random(library,
                  "_sample_segments(Tensor index, Tensor? ids, int n_max, int n_min, Tensor? mask, "
                  "int? seed) -> (Tensor, Tensor)",
                  &sample_segments);
    define_capturable(library, "_sample_counts(Tensor sizes, int n_max, int n_min) -> Tensor",
                      &sample_counts);
    define_random(
        library, "random_subset(SymInt n, SymInt k, int? seed=None, Device? device=None) -> Tensor",
        &random_subset);
    define_random(library, "weighted_sample(Tensor weights, SymInt k, int? seed=None) -> Tensor",
                  &weighted_sample);
    define_capturable(
        library, "_node_weights(Tensor? sizes, Tensor? class_counts, bool proportional) -> Tensor",
        &node_weights);
    define_random(library, "_random_bits(SymInt n, int? seed, Device device) -> Tensor",
                  &random_bits);
    define_random(library,
                  "_add_noise(Tensor values, float sigma, float trunc, int? seed) -> Tensor",
                  &add_noise);
}

} // namespace nagsample
