/* The arithmetic of the graph norm and of the layers around it, for both back ends.
 *
 * It is written for a float type ns_real. In C++ that is a template's parameter. A C file defines
 * the type before it includes this.
 *
 * Sums over an item's rows have three levels. Each piece of a window is summed in ns_real, in
 * ascending order. Lane l then adds the pieces l, l + NS_SUM_LANES and so on, in double, and the
 * lanes are added in ascending order. Sums over the items have the last two levels.
 *
 * Matrix products add in ascending order, in ns_real. One that sums over the rows does so within
 * each chunk, and the chunks are then added in double. */
#ifndef NS_COMMON_GRAPH_NORM_H
#define NS_COMMON_GRAPH_NORM_H

#include "common/items.h"

#ifdef __cplusplus
#define NS_FOR_REALS template <typename ns_real> NS_INLINE
#else
#define NS_FOR_REALS NS_INLINE
#endif

enum { NS_SUM_LANES = 32 };

/* The rows of an item's norm, which gives (value - centre) * gain + bias. All are 0 for an empty
 * item. */
enum { NS_CENTRE, NS_GAIN, NS_BIAS, NS_ITEM_MEAN, NS_INVERSE_SPREAD };

/* The rows of a piece's sums. Forward, these add up value - pivot and its square, where the pivot
 * is the piece's first value, so that an offset costs no digits. Backward, the pivot is 0, and they
 * add up the gradient before the activation, and that times value - centre. */
enum { NS_PIVOT, NS_FIRST_SUM, NS_SECOND_SUM, NS_SUM_FIELDS };

/* The rows of an item's feedback: what reaches each value through the statistics is
 * (value - centre) * rate + shift. */
enum { NS_RATE, NS_SHIFT, NS_FEEDBACK_FIELDS };

/* The rows of an item's terms in the gradients of the norm's parameters. */
enum { NS_WEIGHT_TERM, NS_BIAS_TERM, NS_MEAN_SCALE_TERM, NS_TERM_FIELDS };

/* Processors disagree on the bits of a NaN that they compute, so one NaN stands for all. */
NS_FOR_REALS ns_real ns_settled(ns_real value) {
    if (value == value) return value;
    return sizeof value == 4 ? (ns_real)ns_float_of(0x7fc00000)
                             : (ns_real)ns_double_of(0x7ff8000000000000);
}

/* Here and below, `norm`, `sums`, `feedback` and `terms` point at one column of `width`. */
NS_FOR_REALS ns_real ns_normalised(ns_real value, const ns_real *norm, int64_t width) {
    return (value - norm[NS_CENTRE * width]) * norm[NS_GAIN * width] + norm[NS_BIAS * width];
}

NS_FOR_REALS ns_real ns_activated(ns_real value, const ns_real *norm, int64_t width,
                                  ns_real slope) {
    ns_real normalised = ns_normalised(value, norm, width);
    return normalised > 0 ? normalised : normalised * slope;
}

NS_FOR_REALS ns_real ns_before_activation(ns_real gradient, ns_real value, const ns_real *norm,
                                          int64_t width, ns_real slope) {
    return ns_normalised(value, norm, width) > 0 ? gradient : gradient * slope;
}

NS_FOR_REALS ns_real ns_before_norm(ns_real gradient, ns_real value, const ns_real *norm,
                                    const ns_real *feedback, int64_t width, ns_real slope) {
    ns_real own = ns_before_activation(gradient, value, norm, width, slope) * norm[NS_GAIN * width];
    return own + (value - norm[NS_CENTRE * width]) * feedback[NS_RATE * width] +
           feedback[NS_SHIFT * width];
}

typedef struct {
    double first, second;
} ns_totals;

/* A piece's sums, moved to the pivot of its item's first piece. */
NS_FOR_REALS ns_totals ns_about_pivot(const ns_real *sums, int64_t width, double rows,
                                      ns_real pivot) {
    double gap = (double)sums[NS_PIVOT * width] - pivot, first = sums[NS_FIRST_SUM * width];
    ns_totals moved = {first + rows * gap,
                       sums[NS_SECOND_SUM * width] + gap * (2 * first + rows * gap)};
    return moved;
}

NS_FOR_REALS void ns_store_norm(ns_real *norm, ns_layer layer, int64_t column, ns_totals totals,
                                double pivot, int64_t rows, double eps) {
    double fields[NS_NORM_FIELDS] = {0};
    if (rows > 0) {
        double mean_scale = ((const ns_real *)layer.mean_scale)[column];
        double gap = totals.first / (double)rows, mean = pivot + gap;
        double variance = totals.second / (double)rows - gap * gap, left = mean * (1 - mean_scale);
        double inverse = 1 / sqrt((variance < 0 ? 0 : variance) + left * left + eps);
        fields[NS_CENTRE] = mean_scale * mean;
        fields[NS_GAIN] = ((const ns_real *)layer.weight)[column] * inverse;
        fields[NS_BIAS] = ((const ns_real *)layer.bias)[column];
        fields[NS_ITEM_MEAN] = mean;
        fields[NS_INVERSE_SPREAD] = inverse;
    }
    for (int i = 0; i < NS_NORM_FIELDS; i++) norm[i * layer.width] = ns_settled((ns_real)fields[i]);
}

NS_FOR_REALS void ns_store_feedback(ns_real *feedback, double *terms, const ns_real *norm,
                                    ns_layer layer, int64_t column, ns_totals totals,
                                    int64_t rows) {
    int64_t width = layer.width;
    double mean_scale = ((const ns_real *)layer.mean_scale)[column], count = (double)rows;
    double gain = norm[NS_GAIN * width], mean = norm[NS_ITEM_MEAN * width];
    double inverse = norm[NS_INVERSE_SPREAD * width];
    double rate = -gain * inverse * inverse * totals.second / count;
    /* The mean gradient of value - centre. */
    double average = gain * totals.first / count + rate * mean * (1 - mean_scale);
    feedback[NS_RATE * width] = (ns_real)(rows > 0 ? rate : 0);
    feedback[NS_SHIFT * width] = (ns_real)(rows > 0 ? -mean_scale * average : 0);
    terms[NS_WEIGHT_TERM * width] = rows > 0 ? totals.second * inverse : 0;
    terms[NS_BIAS_TERM * width] = rows > 0 ? totals.first : 0;
    terms[NS_MEAN_SCALE_TERM * width] = rows > 0 ? -mean * count * average : 0;
}

NS_INLINE double ns_lane_of_terms(const double *terms, int64_t width, int64_t items, int lane) {
    double total = 0;
    for (int64_t item = lane; item < items; item += NS_SUM_LANES) {
        total += terms[item * NS_TERM_FIELDS * width];
    }
    return total;
}

/* ---- Pooling ----
 *
 * The norm and the activation are monotone, so a group's maximum is found before them: it is at the
 * first row with the highest score. With a weight of 0, all rows tie. A NaN need not win, as it
 * spreads to its whole item through the statistics. */

NS_FOR_REALS ns_real ns_direction(ns_real weight) { return (ns_real)((weight > 0) - (weight < 0)); }

NS_FOR_REALS ns_real ns_pool_score(ns_real value, ns_real direction) {
    ns_real score = value * direction;
    return score == score ? score : (ns_real)-INFINITY;
}

/* A pooled layer's gradient is a sparse part, at the holders, plus the feedback, which is affine in
 * the layer's input h. With e = (h - the item's first h, 1), the feedback is e F for a matrix F of
 * each item. So h gets e (F W), and the linear map W gets F' (the sum of e' h): neither needs a
 * product as wide as the layer for each row.
 *
 * Where that does not pay, the layer's values are computed again, and it is like any other. */
NS_INLINE bool ns_pools_sparsely(ns_mlp mlp, int64_t inputs, int64_t width) {
    int64_t rows = mlp.items.rows;
    return inputs <= width && rows >= 4 * mlp.groups.rows && rows >= mlp.items.count * (inputs + 1);
}

/* The last row of F, from the value that the layer gives the item's first row. */
NS_FOR_REALS ns_real ns_first_feedback(double value, const ns_real *norm, const ns_real *feedback,
                                       int64_t width) {
    return (ns_real)((value - norm[NS_CENTRE * width]) * feedback[NS_RATE * width] +
                     feedback[NS_SHIFT * width]);
}

NS_INLINE int64_t ns_inputs_of(ns_mlp mlp, int layer) {
    return layer ? mlp.layers[layer - 1].width : mlp.x.columns;
}

NS_INLINE bool ns_pools(ns_mlp mlp, int layer) {
    return mlp.members.pointers && layer == mlp.depth - 1;
}

#endif
