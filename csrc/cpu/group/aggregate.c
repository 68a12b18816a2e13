/* One row for each group. */
#include "cpu/group/aggregate.h"

#include "cpu/group/group_sort.h"
#include "cpu/kernels.h"
#include "cpu/primitives/gather.h"
#include "cpu/primitives/presort.h"

NS_TASK(pick_span, ns_aggregation) {
    int64_t groups = end - begin, bytes = job->src.columns;
    /* The row of each group, which is 0 where it has none, then whether it has one. */
    int64_t *picks = (int64_t *)ns_clear_span(job, groups, 2, part);
    uint8_t *found = (uint8_t *)(picks + groups);
    bool first = job->reduction == NS_FIRST;
    NS_FOR_BATCHES(members, &job->sweep, begin, end, part) NS_FOR_GROUPS(j, group, members) {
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

ns_status ns_cpu_aggregate(ns_context *context, ns_matrix src, ns_ints index, int64_t groups,
                           ns_reduction reduction, ns_result *out) {
    ns_aggregation job = {.src = src, .reduction = reduction};
    NS_TRY(ns_plan_sweep(context, index, groups, &job.sweep));
    NS_RESULT(context, job.out, out, job.sweep.groups);
    if (src.columns == 0) return NS_OK;
    if (reduction == NS_VOTE) return ns_vote(context, &job.sweep, src, job.out);

    bool picks = reduction == NS_FIRST || reduction == NS_LAST;
    bool compares = reduction == NS_MIN || reduction == NS_MAX;
    bool works_in_result = compares && src.type == NS_F32;
    ns_task task = picks ? pick_span : compares ? ns_extreme_task() : ns_sum_task(src.type);
    int64_t width = picks ? 2 : ns_width_of(src.type, src.columns);
    if (!picks && !compares && ns_is_real(src.type)) {
        NS_SCRATCH(context, job.carries, src.rows / (NS_SUM_RUN - 1) * width);
    }
    ns_presort plan = {.rows = &job.src.data, .row_bytes = src.columns * ns_type_bytes(src.type)};
    plan.bytes_per_group = works_in_result ? plan.row_bytes : width * (int64_t)sizeof(ns_total);
    NS_TRY(ns_presort_sweep(context, &job.sweep, plan));
    if (works_in_result) return ns_find_single_extremes(context, &job);
    ns_narrow_sweep(&job.sweep, plan.bytes_per_group);
    NS_SCRATCH(context, job.spans, job.sweep.threads * job.sweep.span * width);
    ns_run_sweep(context, &job.sweep, task, &job);
    return NS_OK;
}
