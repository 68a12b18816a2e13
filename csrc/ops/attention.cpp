// Attention over the edges of a graph.
#include <algorithm>
#include <array>

#include "ops/call.h"
#include "ops/checks.h"
#include "ops/floats.h"
#include "ops/library.h"

namespace nagsample {
namespace {

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> sort_edges(const Tensor &edge_index,
                                                              int64_t num_nodes) {
    Call call("edge_index", device_of(edge_index, "edge_index"));
    ns_edges edges = call.edges(edge_index, "edge_index");
    int64_t nodes = checked_count(num_nodes, "num_nodes");
    ns_result *pointers = call.result(), *targets = call.result(), *order = call.result();
    call.run(&ns_backend::to_csc, ns_edges{edges.target, edges.source}, nodes, pointers, targets,
             order);
    Tensor sorted_targets = call.take(targets);
    ns_result *target_pointers = call.result(), *incoming = call.result();
    call.trust(true);
    call.run(&ns_backend::group_by, call.ints(sorted_targets, "targets"), nodes, target_pointers,
             incoming);
    return {call.take(pointers), sorted_targets, call.take(order), call.take(target_pointers),
            call.take(incoming)};
}

// The weight and then the bias, for the queries, the keys and the values.
using Encoders = c10::List<OptionalTensor>;

constexpr size_t kEdgeLists = 5, kEncoderParts = size_t{2} * NS_ROLES;
constexpr const char *kRoleNames[] = {"q", "k", "v"};
constexpr const char *kEncoderNames[] = {"q_rpe's weight", "q_rpe's bias",   "k_rpe's weight",
                                         "k_rpe's bias",   "v_rpe's weight", "v_rpe's bias"};

at::ScalarType scalar_type_of(const ns_attention &given) {
    return given.type == NS_F64 ? at::kDouble : at::kFloat;
}

const void *shaped_floats(Call &call, const ns_attention &given, const Tensor &tensor,
                          const char *name, at::IntArrayRef shape) {
    check_floats(tensor, name);
    TORCH_CHECK_VALUE(tensor.sizes() == shape, name, " must have the shape ", shape, ", not ",
                      tensor.sizes());
    return call.packed(as_working(tensor, scalar_type_of(given), name), name);
}

// Rows need not be adjacent, so that slices of one linear layer's output are read in place.
ns_role read_rows(Call &call, const Tensor &tensor, at::ScalarType type, const char *name) {
    Tensor rows = call.reachable(as_working(tensor, type, name), name);
    bool is_packed = (rows.size(2) == 1 || rows.stride(2) == 1) &&
                     (rows.size(1) == 1 || rows.stride(1) == rows.size(2));
    if (!is_packed) rows = rows.contiguous();
    return {call.hold(rows), nullptr, nullptr, rows.stride(0), rows.size(2)};
}

ns_sorted_edges read_sorted_edges(Call &call, at::TensorList lists, int64_t nodes) {
    TORCH_CHECK_VALUE(lists.size() == kEdgeLists, "edge_index must be what sort_edges returns");
    ns_sorted_edges edges{
        call.ints(lists[0], "edge_index.pointers"), call.ints(lists[1], "edge_index.targets"),
        call.ints(lists[2], "edge_index.order"), call.ints(lists[3], "edge_index.target_pointers"),
        call.ints(lists[4], "edge_index.incoming")};
    TORCH_CHECK_VALUE(edges.pointers.count == nodes + 1, "edge_index was sorted for ",
                      edges.pointers.count - 1, " nodes, but q has ", nodes);
    check_length(edges.target_pointers, nodes + 1, edges.pointers.name);
    check_length(edges.order, edges.targets.count, edges.targets.name);
    check_length(edges.incoming, edges.targets.count, edges.targets.name);
    return edges;
}

void read_encoders(Call &call, const OptionalTensor &edge_attr, const Encoders &encoders,
                   ns_attention &given) {
    TORCH_CHECK_VALUE(encoders.size() == kEncoderParts, "encoders must have ", kEncoderParts,
                      " entries, not ", encoders.size());
    for (size_t role = 0; role < NS_ROLES; role++) {
        OptionalTensor weight = encoders.get(2 * role), bias = encoders.get(2 * role + 1);
        if (!weight && !bias) continue;
        TORCH_CHECK_VALUE(weight, kRoleNames[role], "_rpe has a bias, but no weight");
        TORCH_CHECK_VALUE(edge_attr, kRoleNames[role], "_rpe needs edge_attr, which is None");
        if (!given.edge_attr) {
            check_dimensions(*edge_attr, "edge_attr", 2);
            given.features = edge_attr->size(1);
            given.edge_attr = shaped_floats(call, given, *edge_attr, "edge_attr",
                                            {given.edges.targets.count, given.features});
        }
        ns_role &own = given.roles[role];
        int64_t length = given.heads * own.channels;
        own.weight =
            shaped_floats(call, given, *weight, kEncoderNames[2 * role], {length, given.features});
        if (bias) own.bias = shaped_floats(call, given, *bias, kEncoderNames[2 * role + 1], length);
    }
}

ns_attention read_attention(Call &call, const std::array<Tensor, NS_ROLES> &rows,
                            at::TensorList edges, const OptionalTensor &scales, double scale,
                            const OptionalTensor &edge_attr, const Encoders &encoders) {
    for (size_t role = 0; role < NS_ROLES; role++) {
        check_dense(rows[role], kRoleNames[role]);
        TORCH_CHECK_VALUE(rows[role].dim() == 3, kRoleNames[role],
                          " must have the shape [nodes, heads, channels], not ",
                          rows[role].sizes());
    }
    const auto &[q, k, v] = rows;
    TORCH_CHECK_VALUE(k.sizes() == q.sizes(), "k has the shape ", k.sizes(), ", but q has ",
                      q.sizes());
    TORCH_CHECK_VALUE(v.size(0) == q.size(0) && v.size(1) == q.size(1), "v has the shape ",
                      v.sizes(), ", but must have the nodes and heads of q, which has ", q.sizes());
    at::ScalarType type = working_type(v, "v");
    ns_attention given{};
    given.type = kernel_type(type, "v");
    given.heads = q.size(1);
    for (size_t role = 0; role < NS_ROLES; role++) {
        given.roles[role] = read_rows(call, rows[role], type, kRoleNames[role]);
    }
    given.edges = read_sorted_edges(call, edges, q.size(0));
    given.scale = scale;
    if (scales) given.scales = shaped_floats(call, given, *scales, "scale", q.size(0));
    read_encoders(call, edge_attr, encoders, given);
    return given;
}

int64_t softmax_width(const ns_attention &given) {
    return 2 * ((given.heads + NS_BUNDLE - 1) / NS_BUNDLE) * NS_BUNDLE;
}

TensorPair graph_attention(const Tensor &q, const Tensor &k, const Tensor &v, at::TensorList edges,
                           const OptionalTensor &scales, double scale,
                           const OptionalTensor &edge_attr, const Encoders &encoders,
                           bool trusted) {
    Call call("q", device_of(q, "q"), capture_if(trusted));
    call.trust(trusted);
    ns_attention given = read_attention(call, {q, k, v}, edges, scales, scale, edge_attr, encoders);
    ns_result *out = call.result_like(v, scalar_type_of(given));
    ns_result *softmax = call.result({kRows, softmax_width(given)}, scalar_type_of(given));
    call.run(&ns_backend::graph_attention, given, out, softmax);
    return {call.take(out).to(v.scalar_type()), call.take(softmax)};
}

// Returns the gradients of q, k and v, of those parts of the encoders that exist, and of edge_attr
// if it is wanted.
Tensors graph_attention_backward(const Tensor &gradient, const Tensor &out, const Tensor &softmax,
                                 bool wants_edge_attr, const Tensor &q, const Tensor &k,
                                 const Tensor &v, at::TensorList edges,
                                 const OptionalTensor &scales, double scale,
                                 const OptionalTensor &edge_attr, const Encoders &encoders,
                                 bool trusted) {
    Call call("q", device_of(q, "q"), capture_if(trusted));
    call.trust(trusted);
    std::array<Tensor, NS_ROLES> rows{q, k, v};
    ns_attention given = read_attention(call, rows, edges, scales, scale, edge_attr, encoders);
    TORCH_CHECK_VALUE(given.edge_attr || !wants_edge_attr, "no encoder reads edge_attr");
    ns_attended attended{
        shaped_floats(call, given, out, "out", v.sizes()),
        shaped_floats(call, given, softmax, "softmax", {v.size(0), softmax_width(given)}),
        shaped_floats(call, given, gradient, "gradient", v.sizes())};
    std::vector<ns_result *> declared;
    auto like = [&](const OptionalTensor &input) {
        return input ? declared.emplace_back(call.result_like(*input, scalar_type_of(given)))
                     : nullptr;
    };
    ns_attention_gradients results{};
    for (size_t role = 0; role < NS_ROLES; role++) results.rows[role] = like(rows[role]);
    for (size_t role = 0; role < NS_ROLES; role++) {
        results.weight[role] = like(encoders.get(2 * role));
        results.bias[role] = like(encoders.get(2 * role + 1));
    }
    if (wants_edge_attr) results.edge_attr = like(edge_attr);
    call.run(&ns_backend::graph_attention_backward, given, attended, results);
    Tensors gradients;
    for (ns_result *result : declared) gradients.push_back(call.take(result));
    return gradients;
}

OptionalTensor if_defined(const Tensor &tensor) {
    return tensor.defined() ? OptionalTensor(tensor) : std::nullopt;
}

// `floats` are the inputs that get gradients, in the order of graph_attention_backward's results.
struct GraphAttention : torch::autograd::Function<GraphAttention> {
    // `others` are the encoders' parts, present or not, and then edge_attr, the scales, the softmax
    // and the edges.
    static Tensor forward(AutogradContext *context, at::TensorList floats,
                          const std::vector<Computed> &others, bool wants_edge_attr, double scale,
                          bool trusted, const Computed &out) {
        variable_list saved{out.tensor, floats[NS_QUERY], floats[NS_KEY], floats[NS_VALUE]};
        for (const Computed &other : others) saved.push_back(other.tensor);
        context->save_for_backward(std::move(saved));
        context->saved_data["wants_edge_attr"] = wants_edge_attr;
        context->saved_data["scale"] = scale;
        context->saved_data["trusted"] = trusted;
        return out.tensor;
    }

    static variable_list backward(AutogradContext *context, const variable_list &grads) {
        static const auto op =
            find_operator<decltype(graph_attention_backward)>("_graph_attention_backward");
        variable_list saved = context->get_saved_variables();
        const Tensor *next = saved.data();
        const Tensor &out = *next++, &q = *next++, &k = *next++, &v = *next++;
        Encoders encoders;
        while (encoders.size() < kEncoderParts) encoders.push_back(if_defined(*next++));
        const Tensor &edge_attr = *next++, &scales = *next++, &softmax = *next++;
        auto &data = context->saved_data;
        variable_list gradients =
            op.call(grads[0], out, softmax, data["wants_edge_attr"].toBool(), q, k, v,
                    {next, kEdgeLists}, if_defined(scales), data["scale"].toDouble(),
                    if_defined(edge_attr), encoders, data["trusted"].toBool());
        // One for each further argument of `forward`.
        gradients.resize(gradients.size() + 5);
        return gradients;
    }
};

TensorPair graph_attention_with_gradient(const Tensor &q, const Tensor &k, const Tensor &v,
                                         at::TensorList edges, const OptionalTensor &scales,
                                         double scale, const OptionalTensor &edge_attr,
                                         const Encoders &encoders, bool trusted) {
    static const auto op = find_operator<decltype(graph_attention)>("_graph_attention");
    TORCH_CHECK_VALUE(!scales || !needs_gradient(*scales),
                      "scale requires a gradient, but gets none; multiply q by it instead");
    // The backward pass needs the result as it was before its rounding to a half type.
    if (Tensor wide = widened(v); !wide.is_same(v)) {
        auto [out, softmax] =
            op.call(q, k, wide, edges, scales, scale, edge_attr, encoders, trusted);
        return {out.to(v.scalar_type()), softmax};
    }
    auto [out, softmax] =
        call_below_autograd(op, q, k, v, edges, scales, scale, edge_attr, encoders, trusted);
    Tensors floats{q, k, v};
    std::vector<Computed> others;
    for (size_t i = 0; i < kEncoderParts; i++) {
        others.push_back({encoders.get(i).value_or(Tensor())});
        if (others.back().tensor.defined()) floats.push_back(others.back().tensor);
    }
    Tensor features = floats.size() > NS_ROLES ? *edge_attr : Tensor();
    bool wants_edge_attr = needs_gradient(features);
    if (wants_edge_attr) floats.push_back(features);
    if (std::none_of(floats.begin(), floats.end(), needs_gradient)) return {out, softmax};
    others.insert(others.end(), {{features}, {scales.value_or(Tensor())}, {softmax}});
    for (const Tensor &list : edges) others.push_back({list});
    return {attach_gradient<GraphAttention>(at::TensorList(floats), others, wants_edge_attr, scale,
                                            trusted, Computed{out}),
            softmax};
}

// The result has the type of v. Widening the other arguments here too would make each call save a
// copy of edge_attr.
TensorPair graph_attention_in_autocast(const Tensor &q, const Tensor &k, const Tensor &v,
                                       at::TensorList edges, const OptionalTensor &scales,
                                       double scale, const OptionalTensor &edge_attr,
                                       const Encoders &encoders, bool trusted) {
    static const auto op = find_operator<decltype(graph_attention)>("_graph_attention");
    c10::impl::ExcludeDispatchKeyGuard without_autocast(c10::autocast_dispatch_keyset);
    return op.call(q, k, widened(v), edges, scales, scale, edge_attr, encoders, trusted);
}

} // namespace

TORCH_LIBRARY_FRAGMENT(nagsample, library) {
    define(library,
           "sort_edges(Tensor edge_index, SymInt num_nodes) "
           "-> (Tensor, Tensor, Tensor, Tensor, Tensor)",
           &sort_edges);
    define_capturable(library,
                      "_graph_attention(Tensor q, Tensor k, Tensor v, Tensor[] edges, "
                      "Tensor? scales, float scale, Tensor? edge_attr, Tensor?[] encoders, "
                      "bool trusted) -> (Tensor, Tensor)",
                      &graph_attention);
    define_gradient(library, "_graph_attention", &graph_attention_with_gradient);
    for (auto key : {c10::DispatchKey::AutocastCPU, c10::DispatchKey::AutocastCUDA}) {
        library.impl("_graph_attention", torch::dispatch(key, &graph_attention_in_autocast));
    }
    define_capturable(library,
                      "_graph_attention_backward(Tensor gradient, Tensor out, Tensor softmax, "
                      "bool wants_edge_attr, Tensor q, Tensor k, Tensor v, Tensor[] edges, "
                      "Tensor? scales, float scale, Tensor? edge_attr, Tensor?[] encoders, "
                      "bool trusted) -> Tensor[]",
                      &graph_attention_backward);
    refuse_gradient(library, "_graph_attention_backward");
}

} // namespace nagsample
