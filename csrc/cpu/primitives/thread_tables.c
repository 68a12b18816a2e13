#include "cpu/primitives/thread_tables.h"

typedef struct {
    const ns_scatter_plan *plan;
    int64_t *merged;
} tables_job;

ns_status ns_slice_input(ns_context *context, ns_scatter_plan *plan, int64_t bytes_per_group) {
    if (plan->threads == 1 || plan->sorted.starts || bytes_per_group == 0) return NS_OK;
    int64_t fit = plan->index.count / bytes_per_group / plan->groups;
    int64_t each = ns_min(fit, ns_parts(context, plan->index.count)) / plan->threads;
    if (each == 0) return NS_OK;
    plan->slices.count = (int)each * plan->threads;
    /* Tables are padded, so that no two threads write to one cache line. */
    int64_t lines = ns_ceil_div(plan->groups * bytes_per_group, NS_CACHE_LINE) + 2;
    plan->slices.stride = lines * NS_CACHE_LINE;
    NS_SCRATCH(context, plan->slices.tables, plan->slices.count * plan->slices.stride);
    return NS_OK;
}

static inline void add_count(void *merged, void *table, int64_t i) {
    int64_t *totals = merged, *counts = table, count = counts[i];
    counts[i] = totals[i];
    totals[i] += count;
}

NS_TASK(add_up, tables_job) {
    ns_merge_tables(job->plan, job->merged, begin, end, sizeof *job->merged, add_count);
}

void ns_add_tables(ns_context *context, const ns_scatter_plan *plan, int64_t cells,
                   int64_t *totals) {
    tables_job job = {plan, totals};
    if (plan->slices.count) ns_for(context, cells, add_up, &job);
}

NS_TASK(add_starts, tables_job) {
    const int64_t *starts = job->merged;
    for (int slice = 0; slice < job->plan->slices.count; slice++) {
        int64_t *table = ns_table_of(job->plan, slice, NULL);
        for (int64_t group = begin; group < end; group++) table[group] += starts[group];
    }
}

void ns_run_claims(ns_context *context, const ns_scatter_plan *plan, int64_t *next, ns_task task,
                   void *job) {
    tables_job starts = {plan, next};
    int slices = plan->slices.count;
    if (slices) ns_for(context, plan->groups, add_starts, &starts);
    ns_run_scatter(context, plan, task, job);
    if (slices) memcpy(next, ns_table_of(plan, slices - 1, NULL), (size_t)plan->groups * 8);
}
