#include "cpu/primitives/group_members.h"

#include "cpu/primitives/presort.h"
#include "cpu/primitives/thread_tables.h"

typedef struct {
    const ns_scatter_plan *plan;
    const uint8_t *flags;
    int64_t *sizes;
} count_job;

NS_TASK(count_span, count_job) {
    const uint8_t *flags = job->flags;
    int64_t *sizes = ns_table_of(job->plan, part, job->sizes);
    memset(sizes + begin, 0, (size_t)(end - begin) * sizeof *sizes);
    NS_FOR_BATCHES(members, job->plan, begin, end, part) {
        if (members.share_a_group && !flags) {
            sizes[members.groups[0]] += members.count;
            continue;
        }
        NS_FOR_GROUPS(j, group, members) {
            __builtin_prefetch(&sizes[NS_GROUP_AHEAD(j)], 1);
            sizes[group] += !flags || flags[NS_ROW(j)];
        }
    }
}

void ns_count_members(ns_context *context, const ns_scatter_plan *plan, const uint8_t *flags,
                      int64_t *sizes) {
    count_job job = {plan, flags, sizes};
    ns_run_scatter(context, plan, count_span, &job);
    ns_add_tables(context, plan, plan->groups, sizes);
}

void ns_start_groups(ns_context *context, const ns_scatter_plan *plan, int64_t *pointers) {
    pointers[0] = 0;
    ns_count_members(context, plan, NULL, pointers + 1);
    ns_prefix_sum(context, pointers + 1, plan->groups);
}

typedef struct {
    const ns_scatter_plan *plan;
    const void *values;
    int64_t *pointers, *order, *ordered_values;
} list_job;

NS_TASK(list_members, list_job) {
    const int64_t *given = job->values;
    int64_t slots[NS_SCATTER_BLOCK] = {0}, values[NS_SCATTER_BLOCK];
    if (job->plan->sorted.starts) {
        /* After a presort, a span fills its part of the results in random order, so prefetch all of
         * that part. */
        const int64_t *starts = job->plan->sorted.starts + begin / job->plan->span;
        memset(job->order + starts[0], 0, (size_t)(starts[1] - starts[0]) * 8);
        if (given) memset(job->ordered_values + starts[0], 0, (size_t)(starts[1] - starts[0]) * 8);
    }
    NS_FOR_BATCHES(members, job->plan, begin, end, part) {
        ns_claim_slots(&members, ns_table_of(job->plan, part, job->pointers + 1), slots);
        ns_scatter(job->order, slots, members.positions, members.count);
        if (!given) continue;
        for (int64_t j = 0; j < members.count; j++) values[j] = given[members.rows[j]];
        ns_scatter(job->ordered_values, slots, values, members.count);
    }
}

ns_status ns_list_groups(ns_context *context, ns_scatter_plan *plan, int64_t *pointers,
                         int64_t *order, const int64_t *values, int64_t *ordered_values) {
    list_job job = {plan, values, pointers, order, ordered_values};
    ns_presort needs = {.bytes_per_group = values ? 8 + 2 * NS_CACHE_LINE : 8 + NS_CACHE_LINE,
                        .keeps_positions = true,
                        .rows = values ? &job.values : NULL,
                        .row_bytes = 8};
    NS_TRY(ns_presort_input(context, plan, needs));
    NS_TRY(ns_slice_input(context, plan, sizeof *pointers));
    ns_start_groups(context, plan, pointers);
    ns_run_claims(context, plan, pointers + 1, list_members, &job);
    return NS_OK;
}
