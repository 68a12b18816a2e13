// Layers of a network that work on segments: the graph norm, the MLP around it, and unit spheres.
//
// Their `layout` says which rows make up each item. It is empty for one item, or holds what
// group_by returns, or what _lay_out_pool does.
#include <algorithm>

#include "ops/call.h"
#include "ops/floats.h"
#include "ops/library.h"

namespace nagsample {
namespace {

constexpr size_t kPoolLayout = 5;

ns_items read_items(Call &call, const Tensor &pointers, const OptionalTensor &order, int64_t rows,
                    const char *name, const char *lead) {
    ns_ints starts = call.ints(pointers, name), listed = call.ints(order, name);
    check_length(listed, rows, lead);
    TORCH_CHECK_VALUE(starts.count > (rows > 0), name, " is not what group_by returns: it has ",
                      starts.count, " pointers for ", rows, " rows");
    return {starts.data, listed.data, starts.count - 1, rows, name};
}

ns_items read_items(Call &call, at::TensorList layout, int64_t rows, const char *name,
                    const char *lead) {
    if (layout.empty()) return {nullptr, nullptr, 1, rows, name};
    TORCH_CHECK_VALUE(layout.size() == 2, name, " must be pointers and an order");
    return read_items(call, layout[0], layout[1], rows, name, lead);
}

// group_by, with errors that name the caller's argument.
TensorPair list_items(const Tensor &index, std::string name, std::optional<int64_t> count) {
    Call call(name.c_str(), device_of(index, name.c_str()));
    ns_result *pointers = call.result(), *order = call.result();
    call.run(&ns_backend::group_by, call.ints(index, name.c_str()),
             count_or_infer(count, "num_groups"), pointers, order);
    return {call.take(pointers), call.take(order)};
}

TensorPair unit_sphere(const Tensor &pos, at::TensorList layout, const OptionalTensor &weight,
                       bool trusted) {
    Call call("pos", device_of(pos, "pos"), capture_if(trusted));
    call.trust(trusted);
    check_dimensions(pos, "pos", 2);
    check_floats(pos, "pos");
    ns_matrix points = call.matrix(pos, "pos"), weights{};
    ns_items items = read_items(call, layout, points.rows, "index", "pos");
    if (weight) {
        weights = call.matrix(*weight, "weight");
        TORCH_CHECK_VALUE(weights.rows == points.rows && weights.columns == 1,
                          "weight must have the shape [", points.rows, "], not ", weight->sizes());
    }
    ns_result *out = call.result_like(pos, pos.scalar_type());
    ns_result *diameters = call.result({kRows, 1}, pos.scalar_type());
    call.run(&ns_backend::unit_sphere, points, items, weights, out, diameters);
    return {call.take(out), call.take(diameters)};
}

// x is only there for its rows and its device.
Tensors lay_out_pool(const Tensor &x, at::TensorList layout, const Tensor &pool_index,
                     std::optional<int64_t> num_groups) {
    Call call("x", device_of(x, "x"));
    check_dimensions(x, "x", 2);
    ns_items items = read_items(call, layout, x.size(0), "batch", "x");
    ns_ints groups = call.ints(pool_index, "pool_index");
    check_length(groups, items.rows, "x");
    ns_pool_layout out{call.result(), call.result(), call.result(), call.result(), call.result()};
    call.run(&ns_backend::lay_out_pool, items, groups, count_or_infer(num_groups, "num_groups"),
             out);
    return {call.take(out.pointers), call.take(out.order), call.take(out.group_pointers),
            call.take(out.group_order), call.take(out.member_pointers)};
}

// The arguments that both passes have. `parameters` has four tensors for each layer, or the three
// of a lone norm.
class MlpCall : public Call {
  public:
    MlpCall(const Tensor &x, at::TensorList layout, at::TensorList parameters, double slope,
            bool trusted)
        : Call("x", device_of(x, "x"), capture_if(trusted)), type(working_type(x, "x")),
          is_linear(parameters.size() != 3), pools(layout.size() == kPoolLayout) {
        trust(trusted);
        check_dimensions(x, "x", 2);
        TORCH_CHECK_VALUE(std::isfinite(slope), "negative_slope must be finite, but is ", slope);
        TORCH_CHECK_VALUE(!is_linear || (!parameters.empty() && parameters.size() % 4 == 0),
                          "layers must hold one layer or more, each of four tensors");
        mlp.x = matrix(as_working(x, type, "x"), "x");
        mlp.slope = slope;
        mlp.items = read_items(*this, pools ? layout.slice(0, 2) : layout, x.size(0), "batch", "x");
        if (pools) read_pool(layout);
        for (size_t at = 0; at < parameters.size(); at += 4) read_layer(parameters.slice(at));
        mlp.layers = layers.data();
        mlp.depth = static_cast<int>(layers.size());
    }

    const void *floats(const Tensor &tensor, const std::string &name, at::IntArrayRef shape) {
        Tensor converted = as_working(tensor, type, name.c_str());
        TORCH_CHECK_VALUE(tensor.sizes() == shape, name, " must have the shape ", shape, ", not ",
                          tensor.sizes());
        return packed(converted, name.c_str());
    }

    bool is_pooled(const ns_layer &layer) const { return pools && &layer == &layers.back(); }
    int64_t rows_of(const ns_layer &layer) const {
        return is_pooled(layer) ? mlp.groups.rows : mlp.x.rows;
    }

    const at::ScalarType type;
    const bool is_linear, pools;
    ns_mlp mlp{};
    std::vector<ns_layer> layers;

  private:
    void read_pool(at::TensorList layout) {
        TORCH_CHECK_VALUE(mlp.x.rows <= INT32_MAX, "x has ", mlp.x.rows,
                          " rows, but a pool takes at most ", INT32_MAX);
        mlp.members = read_items(*this, layout[4], std::nullopt, mlp.x.rows, "layout", "x");
        mlp.groups = read_items(*this, layout.slice(2, 2), mlp.members.count, "layout", "the pool");
        TORCH_CHECK_VALUE(is_linear && mlp.slope >= 0 && mlp.groups.count == mlp.items.count,
                          "a pool needs its own layout, linear maps and a slope of 0 or more");
    }

    void read_layer(at::TensorList tensors) {
        ns_layer layer{};
        layer.width = layers.empty() ? mlp.x.columns : layers.back().width;
        std::string of_layer = is_linear ? " of layer " + std::to_string(layers.size()) : "";
        if (is_linear) {
            std::string name = "the linear map" + of_layer;
            check_dimensions(tensors[0], name.c_str(), 2);
            layer.linear = floats(tensors[0], name, {tensors[0].size(0), layer.width});
            layer.width = tensors[0].size(0);
            tensors = tensors.slice(1);
        }
        layer.weight = floats(tensors[0], "weight" + of_layer, {layer.width});
        layer.bias = floats(tensors[1], "bias" + of_layer, {layer.width});
        layer.mean_scale = floats(tensors[2], "mean_scale" + of_layer, {layer.width});
        layers.push_back(layer);
    }
};

// Returns the result and then, for each layer, those of its norms, values and holders that it has.
Tensors graph_mlp(const Tensor &x, at::TensorList layout, at::TensorList parameters, double eps,
                  double slope, bool trusted) {
    MlpCall call(x, layout, parameters, slope, trusted);
    TORCH_CHECK_VALUE(eps >= 0, "eps must not be negative, but is ", eps);
    call.mlp.eps = eps;
    std::vector<ns_result *> results{call.result({kRows, call.layers.back().width}, call.type)};
    auto add = [&](at::IntArrayRef shape, at::ScalarType type) {
        return results.emplace_back(call.result(shape, type));
    };
    std::vector<ns_layer_results> saved;
    for (const ns_layer &layer : call.layers) {
        ns_layer_results &own = saved.emplace_back();
        own.norms = add({kRows, NS_NORM_FIELDS, layer.width}, call.type);
        if (call.is_linear) own.values = add({kRows, layer.width}, call.type);
        if (call.is_pooled(layer)) own.holders = add({kRows, layer.width}, at::kInt);
    }
    call.run(&ns_backend::graph_mlp, call.mlp, saved.data(), results[0]);
    Tensors tensors;
    for (ns_result *result : results) tensors.push_back(call.take(result));
    tensors[0] = tensors[0].to(x.scalar_type());
    return tensors;
}

// Returns the gradients of x and of the parameters. That of x has no rows unless it is wanted.
Tensors graph_mlp_backward(const Tensor &gradient, const Tensor &x, at::TensorList layout,
                           at::TensorList parameters, at::TensorList saved, double slope,
                           bool wants_x, bool trusted) {
    MlpCall call(x, layout, parameters, slope, trusted);
    TORCH_CHECK_VALUE(saved.size() == call.layers.size() * (1 + call.is_linear) + call.pools,
                      "saved must hold what _graph_mlp returns after its result");
    const Tensor *next = saved.data();
    std::vector<ns_saved_layer> kept;
    std::vector<ns_layer_gradients> gradients;
    std::vector<ns_result *> results{call.result_like(x, call.type)};
    auto add = [&](at::IntArrayRef shape) {
        return results.emplace_back(call.result(shape, call.type));
    };
    int64_t inputs = call.mlp.x.columns;
    for (const ns_layer &layer : call.layers) {
        ns_saved_layer &own = kept.emplace_back();
        std::array<int64_t, 2> shape{call.rows_of(layer), layer.width};
        own.norms =
            call.floats(*next++, "saved", {call.mlp.items.count, NS_NORM_FIELDS, layer.width});
        if (call.is_linear) own.values = call.floats(*next++, "saved", shape);
        if (call.is_pooled(layer)) {
            TORCH_CHECK_VALUE(next->scalar_type() == at::kInt &&
                                  next->sizes() == at::IntArrayRef(shape),
                              "saved must end with the holders");
            own.holders = static_cast<const int32_t *>(call.packed(*next, "saved"));
        }
        gradients.push_back({call.is_linear ? add({kRows, inputs}) : nullptr, add({kRows}),
                             add({kRows}), add({kRows})});
        inputs = layer.width;
    }
    const void *of_out =
        call.floats(gradient, "gradient", {call.rows_of(call.layers.back()), inputs});
    call.run(&ns_backend::graph_mlp_backward, call.mlp, kept.data(), of_out, gradients.data(),
             wants_x ? results[0] : nullptr);
    Tensors tensors;
    for (ns_result *result : results) tensors.push_back(call.take(result));
    return tensors;
}

// All but x and the parameters. The wrapper keeps autograd from taking these for inputs.
struct MlpRecord {
    at::TensorList layout, results;
    double slope;
    bool wants_x, trusted;
};

struct GraphMlp : torch::autograd::Function<GraphMlp> {
    static Tensor forward(AutogradContext *context, const Tensor &x, at::TensorList parameters,
                          const MlpRecord &record) {
        variable_list saved{x};
        for (at::TensorList more : {record.layout, parameters, record.results.slice(1)}) {
            saved.insert(saved.end(), more.begin(), more.end());
        }
        context->save_for_backward(saved);
        context->saved_data["layout"] = static_cast<int64_t>(record.layout.size());
        context->saved_data["parameters"] = static_cast<int64_t>(parameters.size());
        context->saved_data["slope"] = record.slope;
        context->saved_data["wants_x"] = record.wants_x;
        context->saved_data["trusted"] = record.trusted;
        return record.results[0];
    }

    static variable_list backward(AutogradContext *context, const variable_list &grads) {
        static const auto op = find_operator<decltype(graph_mlp_backward)>("_graph_mlp_backward");
        variable_list saved = context->get_saved_variables();
        auto &data = context->saved_data;
        at::TensorList rest = at::TensorList(saved).slice(1);
        auto layout = static_cast<size_t>(data["layout"].toInt());
        auto parameters = static_cast<size_t>(data["parameters"].toInt());
        bool wants_x = data["wants_x"].toBool();
        variable_list gradients =
            op.call(grads[0], saved[0], rest.slice(0, layout), rest.slice(layout, parameters),
                    rest.slice(layout + parameters), data["slope"].toDouble(), wants_x,
                    data["trusted"].toBool());
        if (!wants_x) gradients[0] = Tensor();
        gradients.emplace_back();
        return gradients;
    }
};

Tensors graph_mlp_with_gradient(const Tensor &x, at::TensorList layout, at::TensorList parameters,
                                double eps, double slope, bool trusted) {
    static const auto op = find_operator<decltype(graph_mlp)>("_graph_mlp");
    Tensors results = call_below_autograd(op, x, layout, parameters, eps, slope, trusted);
    if (needs_gradient(x) || std::any_of(parameters.begin(), parameters.end(), needs_gradient)) {
        results[0] = attach_gradient<GraphMlp>(
            x, parameters, MlpRecord{layout, results, slope, needs_gradient(x), trusted});
    }
    return results;
}

} // namespace

TORCH_LIBRARY_FRAGMENT(nagsample, library) {
    define(library, "_list_items(Tensor index, str name, SymInt? count) -> (Tensor, Tensor)",
           &list_items);
    define_capturable(library,
                      "_unit_sphere(Tensor pos, Tensor[] layout, Tensor? weight, bool trusted) "
                      "-> (Tensor, Tensor)",
                      &unit_sphere);
    refuse_gradient(library, "_unit_sphere");
    autocast_to_float32(library, "_unit_sphere");
    define(library,
           "_lay_out_pool(Tensor x, Tensor[] layout, Tensor pool_index, SymInt? num_groups) "
           "-> Tensor[]",
           &lay_out_pool);
    define_capturable(library,
                      "_graph_mlp(Tensor x, Tensor[] layout, Tensor[] parameters, float eps, "
                      "float negative_slope, bool trusted) -> Tensor[]",
                      &graph_mlp);
    define_gradient(library, "_graph_mlp", &graph_mlp_with_gradient);
    autocast_to_float32(library, "_graph_mlp");
    define_capturable(library,
                      "_graph_mlp_backward(Tensor gradient, Tensor x, Tensor[] layout, "
                      "Tensor[] parameters, Tensor[] saved, float negative_slope, bool wants_x, "
                      "bool trusted) -> Tensor[]",
                      &graph_mlp_backward);
    refuse_gradient(library, "_graph_mlp_backward");
}

} // namespace nagsample
