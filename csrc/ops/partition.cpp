// Cutting a graph into segments of similar nodes.
#include <cmath>

#include "ops/call.h"
#include "ops/checks.h"
#include "ops/library.h"

namespace nagsample {
namespace {

ns_matrix optional_weights(Call &call, const OptionalTensor &weights, const char *name,
                           int64_t count, const char *things) {
    if (!weights) return {};
    ns_matrix values = call.matrix(*weights, name);
    TORCH_CHECK_VALUE(values.rows == count && values.columns == 1, name, " has the shape ",
                      weights->sizes(), ", but there are ", count, " ", things);
    return values;
}

ns_kl_loss read_kl_loss(int64_t columns, int64_t start, double weight, double smoothing) {
    TORCH_CHECK_VALUE(start >= 0 && start <= columns, "kl_start is ", start, ", but x has ",
                      columns, " columns");
    TORCH_CHECK_VALUE(weight >= 0 && std::isfinite(weight),
                      "kl_weight must be finite and not negative, but is ", weight);
    TORCH_CHECK_VALUE(smoothing >= 0 && smoothing <= 1, "kl_smoothing must be in [0, 1], but is ",
                      smoothing);
    return {columns - start, weight, smoothing};
}

Tensor partition(const Tensor &x, const Tensor &edge_index, double regularization,
                 const OptionalTensor &edge_weight, const OptionalTensor &node_weight,
                 double min_size, std::optional<int64_t> kl_start, double kl_weight,
                 double kl_smoothing) {
    Call call("x", device_of(x, "x"));
    ns_partition_inputs in{};
    in.x = call.matrix(as_coordinates(x, "x"), "x");
    TORCH_CHECK_VALUE(in.x.rows <= NS_MOST_POINTS, "x has ", in.x.rows,
                      " rows, but a partition takes at most ", NS_MOST_POINTS);
    in.edges = call.edges(edge_index, "edge_index");
    in.edge_weight =
        optional_weights(call, edge_weight, "edge_weight", in.edges.source.count, "edges");
    in.node_weight = optional_weights(call, node_weight, "node_weight", in.x.rows, "nodes");
    TORCH_CHECK_VALUE(regularization >= 0, "regularization must not be negative, but is ",
                      regularization);
    TORCH_CHECK_VALUE(min_size >= 0, "min_size must not be negative, but is ", min_size);
    in.regularization = regularization;
    in.min_size = min_size;
    in.kl = read_kl_loss(in.x.columns, kl_start.value_or(in.x.columns), kl_weight, kl_smoothing);
    ns_result *segments = call.result();
    call.run(&ns_backend::partition, in, segments);
    return call.take(segments);
}

} // namespace

TORCH_LIBRARY_FRAGMENT(nagsample, library) {
    define(library,
           "partition(Tensor x, Tensor edge_index, float regularization, Tensor? edge_weight=None, "
           "Tensor? node_weight=None, float min_size=1., int? kl_start=None, "
           "float kl_weight=1., float kl_smoothing=0.) -> Tensor",
           &partition);
}

} // namespace nagsample
