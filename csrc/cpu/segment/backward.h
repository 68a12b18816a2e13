/* The backward pass of the layers, in ns_real. */
#ifndef NS_CPU_SEGMENT_BACKWARD_H
#define NS_CPU_SEGMENT_BACKWARD_H

#include "cpu/segment/pool_backward.h"

/* For the number -1, it is x. */
static source output_of(ns_mlp mlp, const ns_saved_layer *saved, int number) {
    view x = view_of(mlp.x.data, mlp.x.columns, mlp.items.order);
    if (number < 0) return source_of(mlp, x, NULL);
    view values = view_of(saved[number].values, mlp.layers[number].width, NULL);
    source output = source_of(mlp, mlp.layers[number].linear ? values : x, saved[number].norms);
    if (ns_pools(mlp, number)) output.items = mlp.groups;
    return output;
}

/* Replaces `flow` by that into the layer before. */
static ns_status backward_layer(ns_context *context, ns_mlp mlp, const ns_saved_layer *saved,
                                int number, ns_layer_gradients gradients, ns_result *x_gradient,
                                inflow *flow) {
    ns_layer layer = mlp.layers[number];
    int64_t inputs = ns_inputs_of(mlp, number);
    NS_TRY(finish_sums(context, mlp.items, layer, flow, gradients));
    inflow before = {.output = output_of(mlp, saved, number - 1)};
    before.gradient = view_of(NULL, inputs, before.output.values.order);
    if (number > 0) {
        NS_SCRATCH(context, before.gradient.data, mlp.x.rows * inputs);
        NS_TRY(make_sums(context, &before));
    } else if (x_gradient) {
        NS_RESULT(context, before.gradient.data, x_gradient, mlp.x.rows);
    }
    if (!layer.linear) {
        if (before.gradient.data) pass_all_rows(context, *flow, before.gradient);
        return NS_OK;
    }
    ns_real *of_linear;
    NS_RESULT(context, of_linear, gradients.linear, layer.width);
    linear_job job = {.layer = layer, .own = *flow, .before = before};
    if (ns_pools(mlp, number)) {
        pool_job pool = {.linear = job, .members = mlp.members, .holders = saved[number].holders};
        bool is_sparse = ns_pools_sparsely(mlp, inputs, layer.width);
        NS_TRY((is_sparse ? pass_sparsely : pass_densely)(context, pool, of_linear));
    } else {
        NS_TRY(pass_linear(context, job, of_linear));
    }
    if (number < mlp.depth - 1) context->release(context, flow->gradient.data);
    *flow = before;
    return NS_OK;
}

static ns_status backward(ns_context *context, ns_mlp mlp, const ns_saved_layer *saved,
                          const void *out_gradient, const ns_layer_gradients *gradients,
                          ns_result *x_gradient) {
    inflow flow = {.output = output_of(mlp, saved, mlp.depth - 1)};
    int64_t rows = flow.output.items.rows, width = flow.output.values.width;
    flow.gradient = view_of(out_gradient, width, flow.output.items.order);
    NS_TRY(make_sums(context, &flow));
    ns_split(context, parts_for(context, rows, width), ns_ceil_div(rows, NS_WINDOW), sum_windows,
             &flow);
    for (int number = mlp.depth - 1; number >= 0; number--) {
        NS_TRY(backward_layer(context, mlp, saved, number, gradients[number], x_gradient, &flow));
    }
    return NS_OK;
}

#endif
