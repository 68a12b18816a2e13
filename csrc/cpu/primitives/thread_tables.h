/* Slicing the input among threads where the groups are too few to share out.
 *
 * A sliced plan runs its task once for each slice, on all the groups, with the slice's number as
 * `part`. Each slice scatters into a table of its own, and the caller merges the tables. */
#ifndef NS_CPU_THREAD_TABLES_H
#define NS_CPU_THREAD_TABLES_H

#include "cpu/primitives/group_scatter.h"

/* Slices the input if that is worth it, and never after a presort. Scratch is about a byte for each
 * element. */
ns_status ns_slice_input(ns_context *context, ns_scatter_plan *plan, int64_t bytes_per_group);

/* Where a task scatters: its slice's table, or `merged` if the input is not sliced. */
NS_INLINE void *ns_table_of(const ns_scatter_plan *plan, int part, void *merged) {
    return plan->slices.count ? plan->slices.tables + part * plan->slices.stride : merged;
}

/* Clears cells [begin, end) of `merged`, then calls join(merged, table, i) for each slice in turn.
 */
NS_INLINE void ns_merge_tables(const ns_scatter_plan *plan, void *merged, int64_t begin,
                               int64_t end, size_t cell_bytes,
                               void (*join)(void *, void *, int64_t)) {
    memset((char *)merged + (size_t)begin * cell_bytes, 0, (size_t)(end - begin) * cell_bytes);
    for (int slice = 0; slice < plan->slices.count; slice++) {
        void *table = ns_table_of(plan, slice, NULL);
        for (int64_t i = begin; i < end; i++) join(merged, table, i);
    }
}

/* Adds up tables of counts, if there are any, and leaves in each the sum of those before it. */
void ns_add_tables(ns_context *context, const ns_scatter_plan *plan, int64_t cells,
                   int64_t *totals);

/* ns_run_scatter for a task that claims slots from ns_table_of(plan, part, next). The members that
 * claim must be those that were last counted (group_members.h). */
void ns_run_claims(ns_context *context, const ns_scatter_plan *plan, int64_t *next, ns_task task,
                   void *job);

#endif
