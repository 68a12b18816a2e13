/* What the reductions share. A span of groups is accumulated in scratch, then stored while in
 * cache. */
#ifndef NS_CPU_AGGREGATE_H
#define NS_CPU_AGGREGATE_H

#include "common/reduce.h"
#include "cpu/primitives/group_scatter.h"

/* A group's accumulator is a tally of its members, then a total for each column, or two for int64.
 */
typedef union {
    double real;
    uint64_t bits;
} ns_total;

typedef struct {
    ns_sweep sweep;
    ns_matrix src;
    ns_reduction reduction;
    void *out;
    ns_total *spans; /* [threads][span][width] */
    ns_total *carries;
    _Atomic int64_t carries_used;
} ns_aggregation;

NS_INLINE int64_t ns_width_of(ns_type type, int64_t columns) {
    return 1 + (type == NS_I64 ? 2 * columns : columns);
}

NS_INLINE ns_total *ns_clear_span(const ns_aggregation *job, int64_t groups, int64_t width,
                                  int part) {
    ns_total *span = job->spans + part * job->sweep.span * width;
    memset(span, 0, (size_t)(groups * width) * sizeof *span);
    return span;
}

/* Constants let the compiler unroll the columns and drop the choice of type, for the usual cases.
 */
#define NS_SPECIALISE(reduce, usual_type)                                                          \
    if (job->src.type == (usual_type)) {                                                           \
        if (job->src.columns == 1) {                                                               \
            reduce(job, begin, end, part, usual_type, 1);                                          \
        } else if (job->src.columns == 3) {                                                        \
            reduce(job, begin, end, part, usual_type, 3);                                          \
        } else {                                                                                   \
            reduce(job, begin, end, part, usual_type, job->src.columns);                           \
        }                                                                                          \
        return;                                                                                    \
    }

/* The tasks for a sweep. */
ns_task ns_sum_task(ns_type type);
ns_task ns_extreme_task(void);

/* Runs the sweep for the extremes of float32, which need no `spans`. */
ns_status ns_find_single_extremes(ns_context *context, ns_aggregation *job);

#endif
