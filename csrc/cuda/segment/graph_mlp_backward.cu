// The backward pass of the layers.
#include "cuda/kernels.cuh"
#include "cuda/segment/pool_backward.cuh"

namespace NS_NAMESPACE {
namespace segment {

// For the number -1, it is x.
template <typename Real>
Source<Real> output_of(Device &device, ns_mlp mlp, const ns_saved_layer *saved, int number) {
    Source<Real> output = source_of_x<Real>(mlp);
    if (number < 0) return output;
    int64_t width = mlp.layers[number].width;
    if (ns_pools(mlp, number)) output.items = mlp.groups;
    if (mlp.layers[number].linear) {
        output.values = {input_reals<Real>(device, saved[number].values, output.items.rows * width),
                         width};
    }
    output.norms =
        input_reals<Real>(device, saved[number].norms, mlp.items.count * NS_NORM_FIELDS * width);
    return output;
}

// Returns the flow into the layer before.
template <typename Real>
Inflow<Real> backward_layer(Device &device, ns_mlp mlp, const ns_saved_layer *saved, int number,
                            ns_layer_gradients gradients, ns_result *x_gradient,
                            Inflow<Real> flow) {
    ns_layer layer = mlp.layers[number];
    int64_t rows = mlp.x.rows, inputs = ns_inputs_of(mlp, number);
    flow.feedback = compute_feedback(device, mlp.items, layer, flow, gradients);
    View<Real> of_input{{}, inputs};
    if (number > 0) {
        of_input.data = device.scratch<Real>(rows * inputs);
    } else if (x_gradient) {
        of_input = through_order(device.result<Real>(x_gradient, rows, inputs), inputs, mlp.items);
    }
    if (!layer.linear) {
        if (x_gradient) pass_norm(device, flow, of_input);
        return {};
    }
    LinearPass<Real> pass{layer, flow, output_of<Real>(device, mlp, saved, number - 1), of_input,
                          device.result<Real>(gradients.linear, layer.width, inputs)};
    if (ns_pools(mlp, number)) {
        Span<const int32_t> positions =
            device.input(saved[number].holders, mlp.members.count * layer.width);
        Holders holders{mlp.members, {positions, layer.width}};
        bool is_sparse = ns_pools_sparsely(mlp, inputs, layer.width);
        (is_sparse ? pass_sparsely<Real> : pass_densely<Real>)(device, pass, holders);
    } else {
        pass_linear(device, pass);
    }
    if (number < mlp.depth - 1) device.release(flow.gradient.data);
    return {pass.input, of_input.fixed(), {}};
}

template <typename Real>
void backward(Device &device, ns_mlp given, const ns_saved_layer *saved, const void *out_gradient,
              const ns_layer_gradients *gradients, ns_result *x_gradient) {
    std::vector<ns_layer> layers;
    ns_mlp mlp = input_mlp<Real>(device, given, layers);
    Source<Real> last = output_of<Real>(device, mlp, saved, mlp.depth - 1);
    Span<const Real> of_out = input_reals<Real>(device, out_gradient, last.values.data.size);
    Inflow<Real> flow{last, through_order(of_out, last.values.width, last.items), {}};
    for (int number = mlp.depth - 1; number >= 0; number--) {
        flow = backward_layer(device, mlp, saved, number, gradients[number], x_gradient, flow);
    }
}

} // namespace segment

void graph_mlp_backward(Device &device, ns_mlp mlp, const ns_saved_layer *saved,
                        const void *out_gradient, const ns_layer_gradients *gradients,
                        ns_result *x_gradient) {
    auto *pass = mlp.x.type == NS_F32 ? segment::backward<float> : segment::backward<double>;
    pass(device, mlp, saved, out_gradient, gradients, x_gradient);
}

} // namespace NS_NAMESPACE
