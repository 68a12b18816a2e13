#include "ops/call.h"
#include "ops/checks.h"
#include "ops/library.h"

namespace nagsample {
namespace {

TensorPair radius_nodes(const Tensor &pos, const Tensor &seeds, double r,
                        const OptionalTensor &batch, std::optional<int64_t> k_max,
                        bool cylindrical) {
    Call call("pos", device_of(pos, "pos"));
    ns_matrix points = call.matrix(as_coordinates(pos), "pos");
    ns_ints items = call.ints(batch, "batch");
    check_length(items, points.rows, "pos");
    TORCH_CHECK_VALUE(r >= 0, "r must not be negative, but is ", r);
    check_not_negative(k_max.value_or(0), "k_max");
    ns_ball ball{r, cylindrical ? std::min<int64_t>(points.columns, 2) : points.columns,
                 k_max.value_or(points.rows)};
    ns_result *idx = call.result(), *pointers = call.result();
    call.run(&ns_backend::radius_nodes, points, call.seeds(seeds, "seeds"), items, ball, idx,
             pointers);
    return {call.take(idx), call.take(pointers)};
}

} // namespace

void define_neighbors_operators(torch::Library &library) {
    define(library,
           "radius_nodes(Tensor pos, Tensor seeds, float r, Tensor? batch=None, int? k_max=None, "
           "bool cylindrical=False) -> (Tensor, Tensor)",
           &radius_nodes);
}

} // namespace nagsample
