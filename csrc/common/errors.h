/* The messages for bad input, so that every back end words them alike. These functions run on the
 * host, write the message into the context, and return the status. */
#ifndef NS_COMMON_ERRORS_H
#define NS_COMMON_ERRORS_H

#include <inttypes.h>
#include <stdio.h>

#include "common/inline.h"

#define NS_FAIL(context, status, ...)                                                              \
    ((void)snprintf((context)->error, sizeof(context)->error, __VA_ARGS__), (status))

#define NS_TRY(call)                                                                               \
    do {                                                                                           \
        ns_status tried = (call);                                                                  \
        if (tried != NS_OK) return tried;                                                          \
    } while (0)

/* `limit` may be NS_INFER, where only negative values are wrong. */
static inline ns_status ns_fail_index(ns_context *context, const char *name, int64_t position,
                                      int64_t value, int64_t limit) {
    if (limit == NS_INFER) {
        return NS_FAIL(context, NS_BAD_INDEX, "%s[%" PRId64 "] is %" PRId64 ", which is negative",
                       name, position, value);
    }
    return NS_FAIL(context, NS_BAD_INDEX,
                   "%s[%" PRId64 "] is %" PRId64 ", which is outside [0, %" PRId64 ")", name,
                   position, value, limit);
}

static inline ns_status ns_fail_repeat(ns_context *context, const char *name, int64_t value) {
    return NS_FAIL(context, NS_BAD_VALUE, "%s holds %" PRId64 " more than once", name, value);
}

static inline ns_status ns_fail_segment(ns_context *context, const char *name, int64_t segment,
                                        int64_t begin, int64_t end, int64_t values) {
    return NS_FAIL(context, NS_BAD_VALUE,
                   "%s must ascend within [0, %" PRId64 "], but segment %" PRId64
                   " runs from %" PRId64 " to %" PRId64,
                   name, values, segment, begin, end);
}

static inline ns_status ns_fail_ends(ns_context *context, const char *name, int64_t first,
                                     int64_t last, int64_t values) {
    return NS_FAIL(context, NS_BAD_VALUE,
                   "%s must run from 0 to %" PRId64 ", but runs from %" PRId64 " to %" PRId64, name,
                   values, first, last);
}

static inline ns_status ns_fail_overlap(ns_context *context, const char *name, int64_t values) {
    return NS_FAIL(context, NS_BAD_VALUE,
                   "%s must ascend, but its segments hold more than the %" PRId64 " members", name,
                   values);
}

static inline ns_status ns_fail_point(ns_context *context, const char *name, int64_t row,
                                      double value) {
    return NS_FAIL(context, NS_BAD_VALUE, "%s must be finite, but row %" PRId64 " holds %g", name,
                   row, value != value ? (double)NAN : value);
}

static inline ns_status ns_fail_coordinate(ns_context *context, int64_t row, double value) {
    return ns_fail_point(context, "pos", row, value);
}

static inline ns_status ns_fail_weight(ns_context *context, const char *name, int64_t position,
                                       double value) {
    return NS_FAIL(context, NS_BAD_VALUE,
                   "%s[%" PRId64 "] is %g, but a weight must be finite and not negative", name,
                   position, value != value ? (double)NAN : value);
}

static inline ns_status ns_fail_label(ns_context *context, int64_t position, int64_t label,
                                      int64_t bins) {
    return NS_FAIL(context, NS_BAD_VALUE,
                   "labels[%" PRId64 "] is %" PRId64 ", which is outside the %" PRId64
                   " bins; add bins, or let out_of_range be 'ignore' or 'last'",
                   position, label, bins);
}

/* `cell` is a flat position in a result with `columns` columns. */
static inline ns_status ns_fail_sum(ns_context *context, int64_t cell, int64_t columns) {
    return NS_FAIL(
        context, NS_BAD_VALUE,
        "the sum of group %" PRId64 " in column %" PRId64
        " overflows int64; subtract an offset from the values, or convert them to float64",
        cell / columns, cell % columns);
}

static inline ns_status ns_fail_count(ns_context *context, ns_ints counts, int64_t position,
                                      int64_t value) {
    return NS_FAIL(context, NS_BAD_VALUE,
                   "%s[%" PRId64 "] is %" PRId64 ", and a sum of %" PRId64
                   " such counts overflows int64",
                   counts.name, position, value, counts.count);
}

static inline ns_status ns_fail_pair(ns_context *context, int64_t edge) {
    return NS_FAIL(
        context, NS_BAD_VALUE,
        "edge %" PRId64
        " joins a segment that is missing or has no points, or its anchor is not one of them",
        edge);
}

/* Sets the count of groups to largest + 1, unless one stray huge id would then size the result. */
static inline ns_status ns_infer_groups(ns_context *context, ns_ints index, int64_t largest,
                                        int64_t *groups) {
    if (largest >= (int64_t)1 << 28 && largest / 64 >= index.count) {
        return NS_FAIL(
            context, NS_BAD_VALUE,
            "%s holds %" PRId64 " among %" PRId64
            " values, so the result would be huge and nearly empty; renumber it with "
            "consecutive_cluster, or give the count (num_groups or num_nodes) where the operator "
            "takes one",
            index.name, largest, index.count);
    }
    *groups = largest + 1;
    return NS_OK;
}

static inline ns_status ns_infer_nodes(ns_context *context, ns_edges edges, int64_t largest,
                                       int64_t *nodes) {
    ns_ints ends = {NULL, 2 * edges.source.count, "edge_index"};
    return ns_infer_groups(context, ends, ns_max(largest, -1), nodes);
}

#endif
