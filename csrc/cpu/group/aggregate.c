/* Reducing the rows of each group to one. */
#include "cpu/group/aggregate_extreme.h"
#include "cpu/group/aggregate_sum.h"
#include "cpu/group/aggregate_wide_sum.h"
#include "cpu/group/group_sort.h"
#include "cpu/kernels.h"
#include "cpu/primitives/column_sums.h"
#include "cpu/primitives/gather.h"

/* Copies the first or last row of each group. */
NS_TASK(pick_span, ns_aggregation) {
    int64_t groups = end - begin, bytes = job->src.columns;
    /* Two arrays: each group's row, or 0 if it is empty, and whether it has a row. */
    int64_t *picks = (int64_t *)ns_clear_span(job, groups, 2, part);
    uint8_t *found = (uint8_t *)(picks + groups);
    bool first = job->reduction == NS_FIRST;
    NS_FOR_BATCHES(members, &job->plan, begin, end, part) NS_FOR_GROUPS(j, group, members) {
        int64_t at = group - begin;
        picks[at] = first && found[at] ? picks[at] : NS_ROW(j);
        found[at] = 1;
    }
    char *out = (char *)job->out + begin * bytes;
    if (job->src.rows > 0) ns_copy_rows(out, job->src.data, bytes, bytes, picks, groups);
    for (int64_t group = 0; group < groups; group++) {
        if (!found[group]) memset(out + group * bytes, 0, (size_t)bytes);
    }
}

static ns_status add_up(ns_context *context, ns_aggregation *job) {
    if (!ns_is_float(job->src.type)) return ns_sum_groups(context, job);
    if (job->src.columns >= NS_WIDE_ROW) return ns_sum_wide_rows(context, job);
    if (job->plan.groups != 1) return ns_sum_groups(context, job);
    /* A scatter would leave a single group to one thread. */
    _Static_assert(NS_WIDE_ROW - 1 <= NS_MOST_SUMMED_COLUMNS, "every narrow row can be summed");
    double *totals;
    NS_TRY(ns_sum_columns(context, job->src, &totals));
    for (int64_t c = 0; c < job->src.columns; c++)
        ns_store_float_total(job->out, job->src.type, c, job->reduction, totals[c], job->src.rows);
    return NS_OK;
}

ns_status ns_cpu_aggregate(ns_context *context, ns_matrix src, ns_ints index, int64_t groups,
                           ns_reduction reduction, ns_result *out) {
    ns_aggregation job = {.src = src, .reduction = reduction};
    NS_TRY(ns_plan_scatter(context, index, groups, &job.plan));
    NS_RESULT(context, job.out, out, job.plan.groups);
    if (src.columns == 0) return NS_OK;
    switch (reduction) {
    case NS_SUM:
    case NS_MEAN: return add_up(context, &job);
    case NS_MIN:
    case NS_MAX: return ns_find_extremes(context, &job);
    case NS_VOTE: return ns_vote(context, &job.plan, src, job.out);
    default: return ns_accumulate(context, &job, 2, pick_span);
    }
}
