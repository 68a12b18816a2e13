/* Fitting each item's points into a unit sphere, for both back ends. */
#ifndef NS_COMMON_UNIT_SPHERE_H
#define NS_COMMON_UNIT_SPHERE_H

#include "common/items.h"
#include "common/number.h"

/* Of some points along one axis. Points are joined in ascending order within each chunk, and then
 * the chunks are. */
typedef struct {
    double low, high, moment, weight;
} ns_axis_spread;

NS_INLINE ns_axis_spread ns_no_spread(void) {
    ns_axis_spread none = {INFINITY, -INFINITY, 0, 0};
    return none;
}

NS_INLINE ns_axis_spread ns_join_spreads(ns_axis_spread a, ns_axis_spread b) {
    ns_axis_spread both = {b.low < a.low ? b.low : a.low, b.high > a.high ? b.high : a.high,
                           a.moment + b.moment, a.weight + b.weight};
    return both;
}

NS_INLINE ns_axis_spread ns_spread_of_piece(ns_matrix pos, ns_matrix weights, ns_items items,
                                            ns_piece piece, int64_t axis) {
    ns_axis_spread spread = ns_no_spread();
    for (int64_t position = piece.begin; position < piece.end; position++) {
        int64_t row = ns_row_at(items, position);
        double value = ns_load_float(pos.data, pos.type, row * pos.columns + axis);
        double weight = weights.data ? ns_load_float(weights.data, weights.type, row) : 1;
        ns_axis_spread point = {value, value, weight * value, weight};
        spread = ns_join_spreads(spread, point);
    }
    return spread;
}

NS_INLINE double ns_centre_of(ns_axis_spread spread) {
    return spread.weight == 0 ? 0 : spread.moment / spread.weight;
}

/* The longest side with one more axis. The bounds skip a NaN, but the moment has it. */
NS_INLINE double ns_longest_side(double longest, ns_axis_spread spread) {
    double side = spread.moment == spread.moment ? spread.high - spread.low : spread.moment;
    return side > longest || side != side ? side : longest;
}

NS_INLINE void ns_store_in_sphere(void *out, ns_matrix pos, int64_t row, const double *centre,
                                  double diameter) {
    double scale = 1 / (diameter + 0.01);
    for (int64_t axis = 0; axis < pos.columns; axis++) {
        int64_t i = row * pos.columns + axis;
        double offset = ns_load_float(pos.data, pos.type, i) - centre[axis];
        ns_store_float(out, pos.type, i, offset * scale);
    }
}

#endif
