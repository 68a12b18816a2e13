#include "ops/call.h"
#include "ops/checks.h"
#include "ops/library.h"

namespace nagsample {
namespace {

ns_ints seed_list(Call &call, const Tensor &seeds, const char *name) {
    check_dense(seeds, name);
    return call.ints(seeds.dim() == 0 ? seeds.unsqueeze(0) : seeds, name);
}

std::tuple<Tensor, Tensor, Tensor, Tensor> k_hop_subgraph(const Tensor &node_idx, int64_t num_hops,
                                                          const Tensor &edge_index,
                                                          bool relabel_nodes,
                                                          std::optional<int64_t> num_nodes,
                                                          c10::string_view flow, bool directed) {
    Call call("edge_index", device_of(edge_index, "edge_index"));
    check_not_negative(num_hops, "num_hops");
    check_not_negative(num_nodes.value_or(0), "num_nodes");
    ns_walk walk{num_hops,
                 choose<ns_flow>(flow, "flow", {"source_to_target", "target_to_source", "both"}),
                 directed, relabel_nodes};
    ns_subgraph out{call.result(), call.result({2, kRows}), call.result(),
                    call.result({kRows}, at::kBool)};
    call.run(&ns_backend::k_hop_subgraph, seed_list(call, node_idx, "node_idx"),
             call.edges(edge_index, "edge_index"), num_nodes.value_or(NS_INFER), walk, out);
    return {call.take(out.nodes), call.take(out.edge_index), call.take(out.mapping),
            call.take(out.edge_mask)};
}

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
    call.run(&ns_backend::radius_nodes, points, seed_list(call, seeds, "seeds"), items, ball, idx,
             pointers);
    return {call.take(idx), call.take(pointers)};
}

} // namespace

void define_neighborhood_operators(torch::Library &library) {
    define(library,
           "k_hop_subgraph(Tensor node_idx, int num_hops, Tensor edge_index, "
           "bool relabel_nodes=False, SymInt? num_nodes=None, str flow='source_to_target', "
           "bool directed=False) -> (Tensor, Tensor, Tensor, Tensor)",
           &k_hop_subgraph);
    define(library,
           "radius_nodes(Tensor pos, Tensor seeds, float r, Tensor? batch=None, int? k_max=None, "
           "bool cylindrical=False) -> (Tensor, Tensor)",
           &radius_nodes);
}

} // namespace nagsample
