/* What the reductions share. Each thread accumulates a span of groups in scratch, and stores the
 * results while that is still in cache. */
#ifndef NS_CPU_ACCUMULATORS_H
#define NS_CPU_ACCUMULATORS_H

#include "common/reduce.h"
#include "cpu/primitives/presort.h"

/* One word of a group's accumulator, which is the count of its members and then its totals. */
typedef union {
    double value;
    uint64_t bits;
} ns_total;

typedef struct {
    ns_scatter_plan plan;
    ns_matrix src;
    ns_reduction reduction;
    void *out;
    ns_total *spans;   /* [threads][span][width] */
    ns_total *carries; /* Further accumulators, for the float sums of large groups. */
    _Atomic int64_t carries_used;
    _Atomic int64_t first_overflow; /* The first cell of `out` whose integer sum does not fit. */
} ns_aggregation;

/* Returns the thread's accumulators for a span of `groups`, set to zero. */
NS_INLINE ns_total *ns_clear_span(const ns_aggregation *job, int64_t groups, int64_t width,
                                  int part) {
    ns_total *span = job->spans + part * job->plan.span * width;
    memset(span, 0, (size_t)(groups * width) * sizeof *span);
    return span;
}

/* Presorts the rows of src if that is worth it, for a task that works on `bytes_per_group`. */
static inline ns_status ns_presort_rows(ns_context *context, ns_aggregation *job,
                                        int64_t bytes_per_group) {
    ns_presort needs = {.bytes_per_group = bytes_per_group,
                        .rows = &job->src.data,
                        .row_bytes = job->src.columns * ns_type_bytes(job->src.type)};
    return ns_presort_input(context, &job->plan, needs);
}

/* Runs the task on each span of groups, with accumulators of `width` words. */
static inline ns_status ns_accumulate(ns_context *context, ns_aggregation *job, int64_t width,
                                      ns_task task) {
    int64_t bytes_per_group = width * (int64_t)sizeof(ns_total);
    NS_TRY(ns_presort_rows(context, job, bytes_per_group));
    ns_narrow_spans(&job->plan, bytes_per_group);
    NS_SCRATCH(context, job->spans, job->plan.threads * job->plan.span * width);
    ns_run_scatter(context, &job->plan, task, job);
    return NS_OK;
}

#endif
