/* Layers of a linear map, a graph norm and a leaky ReLU. */
#include "cpu/segment/graph_mlp.h"
#include "cpu/kernels.h"
#include "cpu/segment/items.h"

static ns_status check_layout(ns_context *context, ns_mlp mlp) {
    NS_TRY(ns_check_items(context, mlp.items));
    NS_TRY(ns_check_items(context, mlp.groups));
    return ns_check_items(context, mlp.members);
}

static ns_mlp_passes passes_for(ns_mlp mlp) {
    return mlp.x.type == NS_F32 ? ns_mlp_of_floats : ns_mlp_of_doubles;
}

ns_status ns_cpu_graph_mlp(ns_context *context, ns_mlp mlp, const ns_layer_results *saved,
                           ns_result *out) {
    NS_TRY(check_layout(context, mlp));
    return passes_for(mlp).forward(context, mlp, saved, out);
}

ns_status ns_cpu_graph_mlp_backward(ns_context *context, ns_mlp mlp, const ns_saved_layer *saved,
                                    const void *out_gradient, const ns_layer_gradients *gradients,
                                    ns_result *x_gradient) {
    NS_TRY(check_layout(context, mlp));
    return passes_for(mlp).backward(context, mlp, saved, out_gradient, gradients, x_gradient);
}
