// The backward pass through a norm and its activation.
#pragma once

#include "cuda/segment/rows.cuh"

namespace NS_NAMESPACE::segment {

// A layer's output, and what flows back into it.
template <typename Real> struct Inflow {
    Source<Real> output;
    View<const Real> gradient; // Of the activated values.
    Span<const Real> feedback;

    NS_DEVICE const Real *feedback_of(int64_t item) const {
        int64_t size = NS_FEEDBACK_FIELDS * gradient.width;
        return feedback.sub(item * size, size).data;
    }
};

template <typename Real> Sums<Real> sum_gradients(Device &device, Inflow<Real> flow) {
    int64_t width = flow.gradient.width;
    Sums<Real> sums(device, flow.output.items, width);
    device.for_each(sums.cells(), [=] NS_DEVICE(int64_t cell) {
        int64_t slot = cell / width, column = cell % width;
        ns_piece piece = ns_piece_in_slot(sums.items, NS_WINDOW, slot);
        if (piece.end <= piece.begin) return;
        const Real *norm = flow.output.norm_of(piece.item) + column;
        Real first = 0, second = 0;
        for (int64_t at = piece.begin; at < piece.end; at++) {
            Real value = flow.output.values[at][column];
            Real own = ns_before_activation(flow.gradient[at][column], value, norm, width,
                                            flow.output.slope);
            first += own;
            second += own * (value - norm[NS_CENTRE * width]);
        }
        sums.store(slot, column, 0, first, second);
    });
    return sums;
}

// Returns the flow's feedback, and makes the gradients of the norm's parameters. `items` are those
// of the statistics. A pool's sums are over groups instead.
template <typename Real>
Span<Real> compute_feedback(Device &device, ns_items items, ns_layer layer, Inflow<Real> flow,
                            ns_layer_gradients gradients) {
    int64_t width = layer.width;
    Sums<Real> sums = sum_gradients(device, flow);
    Span<Real> feedback = device.scratch<Real>(items.count * NS_FEEDBACK_FIELDS * width);
    Span<double> terms = device.scratch<double>(items.count * NS_TERM_FIELDS * width);
    sums.for_each_total(device, [=] NS_DEVICE(int64_t item, int64_t column, ns_totals totals) {
        ns_piece whole = ns_whole_item(items, item);
        ns_store_feedback(&feedback[item * NS_FEEDBACK_FIELDS * width + column],
                          &terms[item * NS_TERM_FIELDS * width + column],
                          flow.output.norm_of(item) + column, layer, column, totals,
                          whole.end - whole.begin);
    });
    Span<Real> weight = device.result<Real>(gradients.weight, width);
    Span<Real> bias = device.result<Real>(gradients.bias, width);
    Span<Real> mean_scale = device.result<Real>(gradients.mean_scale, width);
    device.for_each_team<Warp>(
        NS_TERM_FIELDS * width, [=] NS_DEVICE(const Warp &warp, Nothing &, int64_t cell) {
            ns_totals totals = add_lanes(warp, items.count, [&](int lane) {
                return ns_totals{ns_lane_of_terms(terms.data + cell, width, items.count, lane), 0};
            });
            int64_t field = cell / width;
            Span<Real> out = field == NS_WEIGHT_TERM ? weight
                             : field == NS_BIAS_TERM ? bias
                                                     : mean_scale;
            warp.each([&](int lane) {
                if (lane == 0) out[cell % width] = ns_settled(static_cast<Real>(totals.first));
            });
        });
    device.release(sums.data);
    device.release(terms);
    return feedback;
}

// Stores the gradient of the values.
template <typename Real> void pass_norm(Device &device, Inflow<Real> flow, View<Real> out) {
    ns_items items = flow.output.items;
    for_each_row(device, items.rows, out.width, [=] NS_DEVICE(int64_t position, Columns columns) {
        int64_t item = ns_item_at(items, position);
        const Real *norm = flow.output.norm_of(item), *feedback = flow.feedback_of(item);
        Span<const Real> gradients = flow.gradient[position], values = flow.output.values[position];
        Span<Real> to = out[position];
        columns.each([&](int64_t c) {
            to[c] = ns_settled(ns_before_norm(gradients[c], values[c], norm + c, feedback + c,
                                              out.width, flow.output.slope));
        });
    });
}

} // namespace NS_NAMESPACE::segment
