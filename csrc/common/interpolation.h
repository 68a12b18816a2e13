/* The mean of some rows, weighted by inverse squared distance. Each step is rounded as PyTorch's
 * operators round it, and the sums follow the rule of NS_SUM_RUN. */
#ifndef NS_COMMON_INTERPOLATION_H
#define NS_COMMON_INTERPOLATION_H

#include "common/reduce.h"

/* The sums of the present run, of the runs before it, and so on. It starts as zeros. */
enum { NS_SUM_LEVELS = 4 };

typedef struct {
    double levels[NS_SUM_LEVELS];
} ns_running_sum;

/* Adds the value at a position. Positions ascend from 0 without gaps. */
NS_INLINE void ns_add_to_sum(ns_running_sum *sum, int64_t position, double value) {
    sum->levels[0] += value;
    int64_t span = NS_SUM_RUN;
    for (int level = 1; level < NS_SUM_LEVELS; level++, span *= NS_SUM_RUN) {
        if ((position + 1) & (span - 1)) return;
        sum->levels[level] += sum->levels[level - 1];
        sum->levels[level - 1] = 0;
    }
}

NS_INLINE double ns_total_of_sum(ns_running_sum sum) {
    for (int level = 1; level < NS_SUM_LEVELS; level++) sum.levels[0] += sum.levels[level];
    return sum.levels[0];
}

NS_INLINE double ns_inverse_square(ns_matrix squares, int64_t cell) {
    double least = ns_rounded(1e-16, squares.type);
    double square = ns_load_float(squares.data, squares.type, cell);
    return ns_rounded(1 / (square < least ? least : square), squares.type);
}

/* Stores the share of each of a target's neighbours, in the float type `type`. */
NS_INLINE void ns_store_shares(const int64_t *index, ns_matrix squares, int64_t target,
                               void *shares, ns_type type) {
    int64_t first = target * squares.columns, stop = first + squares.columns;
    ns_running_sum sum = {{0}};
    for (int64_t cell = first; cell < stop; cell++)
        ns_add_to_sum(&sum, cell - first, index[cell] < 0 ? 0 : ns_inverse_square(squares, cell));
    double total = ns_rounded(ns_total_of_sum(sum), squares.type);
    for (int64_t cell = first; cell < stop; cell++) {
        double share = index[cell] < 0 ? 0 : ns_inverse_square(squares, cell) / total;
        /* PyTorch narrows to a half type by way of float32. */
        bool is_double = type == NS_F64 && squares.type == NS_F64;
        ns_store_float(shares, type, cell, is_double ? share : (float)share);
    }
}

/* A value times its share. For a half type, the caller rounds this to that type. */
NS_INLINE double ns_weighted_term(double value, double share, ns_type type) {
    return type == NS_F64 ? value * share : (float)value * (float)share;
}

/* One column of a target's result. Neighbours that are not rows of src add nothing. */
NS_INLINE double ns_interpolated(ns_matrix src, const int64_t *index, const void *shares, int64_t k,
                                 int64_t target, int64_t column) {
    ns_running_sum sum = {{0}};
    for (int64_t nth = 0; nth < k; nth++) {
        int64_t cell = target * k + nth;
        double term = 0;
        if (ns_within(index[cell], src.rows)) {
            double value = ns_load_float(src.data, src.type, index[cell] * src.columns + column);
            term = ns_weighted_term(value, ns_load_float(shares, src.type, cell), src.type);
        }
        ns_add_to_sum(&sum, nth, ns_rounded(term, src.type));
    }
    return ns_total_of_sum(sum);
}

#endif
