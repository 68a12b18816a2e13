#include "cpu/primitives/thread_tables.h"

typedef struct {
    const ns_sweep *sweep;
    int64_t *whole;
} tables_job;

ns_status ns_slice_sweep(ns_context *context, ns_sweep *sweep, int64_t bytes_per_group) {
    if (sweep->threads == 1 || sweep->sorted.starts || bytes_per_group == 0) return NS_OK;
    int64_t fit = sweep->index.count / bytes_per_group / sweep->groups;
    int64_t each = ns_min(fit, ns_parts(context, sweep->index.count)) / sweep->threads;
    if (each == 0) return NS_OK;
    sweep->slices.count = (int)each * sweep->threads;
    /* Apart, so that no two threads write to one cache line. */
    int64_t lines = ns_ceil_div(sweep->groups * bytes_per_group, NS_CACHE_LINE) + 2;
    sweep->slices.stride = lines * NS_CACHE_LINE;
    NS_SCRATCH(context, sweep->slices.tables, sweep->slices.count * sweep->slices.stride);
    return NS_OK;
}

static inline void add_count(void *whole, void *table, int64_t i) {
    int64_t *totals = whole, *counts = table, count = counts[i];
    counts[i] = totals[i];
    totals[i] += count;
}

NS_TASK(add_up, tables_job) {
    ns_merge_tables(job->sweep, job->whole, begin, end, sizeof *job->whole, add_count);
}

void ns_add_tables(ns_context *context, const ns_sweep *sweep, int64_t cells, int64_t *totals) {
    tables_job job = {sweep, totals};
    if (sweep->slices.count) ns_for(context, cells, add_up, &job);
}

NS_TASK(add_starts, tables_job) {
    const int64_t *starts = job->whole;
    for (int slice = 0; slice < job->sweep->slices.count; slice++) {
        int64_t *table = ns_table_of(job->sweep, slice, NULL);
        for (int64_t group = begin; group < end; group++) table[group] += starts[group];
    }
}

void ns_run_claims(ns_context *context, const ns_sweep *sweep, int64_t *next, ns_task task,
                   void *job) {
    tables_job starts = {sweep, next};
    int slices = sweep->slices.count;
    if (slices) ns_for(context, sweep->groups, add_starts, &starts);
    ns_run_sweep(context, sweep, task, job);
    if (slices) memcpy(next, ns_table_of(sweep, slices - 1, NULL), (size_t)sweep->groups * 8);
}
