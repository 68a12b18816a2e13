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

Tensor partition(const Tensor &x, const Tensor &edge_index, double regularization,
                 const OptionalTensor &edge_weight, const OptionalTensor &node_weight,
                 double min_size) {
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
    ns_result *segments = call.result();
    call.run(&ns_backend::partition, in, segments);
    return call.take(segments);
}

} // namespace

TORCH_LIBRARY_FRAGMENT(nagsample, library) {
    define(library,
           "partition(Tensor x, Tensor edge_index, float regularization, Tensor? edge_weight=None, "
           "Tensor? node_weight=None, float min_size=1.) -> Tensor",
           &partition);
}

} // namespace nagsample
