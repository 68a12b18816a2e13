/* Listing each item's rows by group, so that a pool reads each group in one stretch. */
#include "cpu/kernels.h"
#include "cpu/primitives/group_members.h"
#include "cpu/segment/items.h"

typedef struct {
    ns_items items;
    const int64_t *pool_index;
    int64_t *groups;             /* Of each position. */
    int64_t *starts, *positions; /* Of each group's rows. */
    int64_t *owners;             /* Each group's item, or -1 if it has several. */
    int64_t *group_order, *member_pointers, *order;
} layout_job;

NS_TASK(find_groups, layout_job) {
    layout_job own = *job;
    for (int64_t at = begin; at < end; at++) {
        own.groups[at] = own.pool_index[ns_row_at(own.items, at)];
    }
}

NS_TASK(find_owners, layout_job) {
    for (int64_t group = begin; group < end; group++) {
        int64_t start = job->starts[group], stop = job->starts[group + 1];
        job->owners[group] = job->items.count;
        if (start == stop) continue;
        int64_t item = ns_item_at(job->items, job->positions[start]);
        bool is_within = job->positions[stop - 1] < ns_item_start(job->items, item + 1);
        job->owners[group] = is_within ? item : -1;
    }
}

NS_TASK(list_rows, layout_job) {
    layout_job own = *job;
    for (int64_t nth = begin; nth < end; nth++) {
        const int64_t *next = own.positions + own.starts[own.group_order[nth]];
        int64_t stop = own.member_pointers[nth + 1];
        for (int64_t at = own.member_pointers[nth]; at < stop; at++) {
            own.order[at] = ns_row_at(own.items, *next++);
        }
    }
}

static ns_status list_by(ns_context *context, const int64_t *index, int64_t count, int64_t groups,
                         int64_t *pointers, int64_t *order) {
    ns_scatter_plan plan;
    NS_TRY(ns_plan_scatter(context, (ns_ints){index, count, ""}, groups, &plan));
    return ns_list_groups(context, &plan, pointers, order, NULL, NULL);
}

ns_status ns_cpu_lay_out_pool(ns_context *context, ns_items items, ns_ints pool_index,
                              int64_t groups, ns_pool_layout out) {
    ns_bounds bounds;
    NS_TRY(ns_check_items(context, items));
    NS_TRY(ns_check_indices(context, pool_index, groups, &bounds));
    if (groups == NS_INFER) {
        NS_TRY(ns_infer_groups(context, pool_index, ns_max(bounds.high, -1), &groups));
    }
    layout_job job = {.items = items, .pool_index = pool_index.data};
    NS_RESULT(context, job.order, out.order, items.rows);
    NS_SCRATCH(context, job.starts, groups + 1);
    NS_SCRATCH(context, job.positions, items.rows);
    NS_SCRATCH(context, job.owners, groups);
    job.groups = job.order; /* It is not needed until these have been listed. */
    ns_for(context, items.rows, find_groups, &job);
    NS_TRY(list_by(context, job.groups, items.rows, groups, job.starts, job.positions));
    ns_for(context, groups, find_owners, &job);
    for (int64_t group = 0; group < groups; group++) {
        if (job.owners[group] < 0) return ns_fail_split_group(context, group);
    }

    int64_t *pointers, *group_pointers;
    NS_RESULT(context, pointers, out.pointers, items.count + 2);
    NS_RESULT(context, group_pointers, out.group_pointers, items.count + 2);
    NS_RESULT(context, job.group_order, out.group_order, groups);
    NS_RESULT(context, job.member_pointers, out.member_pointers, groups + 1);
    for (int64_t item = 0; item <= items.count; item++) pointers[item] = ns_item_start(items, item);
    pointers[items.count + 1] = items.rows;
    NS_TRY(list_by(context, job.owners, groups, items.count + 1, group_pointers, job.group_order));
    job.member_pointers[0] = 0;
    for (int64_t nth = 0; nth < groups; nth++) {
        const int64_t *ends = job.starts + job.group_order[nth];
        job.member_pointers[nth + 1] = job.member_pointers[nth] + ends[1] - ends[0];
    }
    ns_share_groups(context, items.rows, groups, list_rows, &job);
    return NS_OK;
}
