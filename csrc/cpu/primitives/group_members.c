#include "cpu/primitives/group_members.h"

#include "cpu/primitives/presort.h"
#include "cpu/primitives/thread_tables.h"

typedef struct {
    const ns_sweep *sweep;
    const uint8_t *flags;
    int64_t *sizes;
} count_job;

NS_TASK(count_span, count_job) {
    const uint8_t *flags = job->flags;
    int64_t *sizes = ns_table_of(job->sweep, part, job->sizes);
    memset(sizes + begin, 0, (size_t)(end - begin) * sizeof *sizes);
    NS_FOR_BATCHES(members, job->sweep, begin, end, part) {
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

void ns_count_members(ns_context *context, const ns_sweep *sweep, const uint8_t *flags,
                      int64_t *sizes) {
    count_job job = {sweep, flags, sizes};
    ns_run_sweep(context, sweep, count_span, &job);
    ns_add_tables(context, sweep, sweep->groups, sizes);
}

void ns_start_groups(ns_context *context, const ns_sweep *sweep, int64_t *pointers) {
    pointers[0] = 0;
    ns_count_members(context, sweep, NULL, pointers + 1);
    ns_prefix_sum(context, pointers + 1, sweep->groups);
}

typedef struct {
    const ns_sweep *sweep;
    const void *values;
    int64_t *pointers, *order, *ordered_values;
} list_job;

NS_TASK(list_members, list_job) {
    const int64_t *given = job->values;
    int64_t slots[NS_SWEEP_BLOCK] = {0}, values[NS_SWEEP_BLOCK];
    if (job->sweep->sorted.starts) {
        /* A presorted span fills its part of the results at random, so fetch that as a stream. */
        const int64_t *starts = job->sweep->sorted.starts + begin / job->sweep->span;
        memset(job->order + starts[0], 0, (size_t)(starts[1] - starts[0]) * 8);
        if (given) memset(job->ordered_values + starts[0], 0, (size_t)(starts[1] - starts[0]) * 8);
    }
    NS_FOR_BATCHES(members, job->sweep, begin, end, part) {
        ns_claim_slots(&members, ns_table_of(job->sweep, part, job->pointers + 1), slots);
        ns_scatter(job->order, slots, members.positions, members.count);
        if (!given) continue;
        for (int64_t j = 0; j < members.count; j++) values[j] = given[members.rows[j]];
        ns_scatter(job->ordered_values, slots, values, members.count);
    }
}

ns_status ns_list_groups(ns_context *context, ns_sweep *sweep, int64_t *pointers, int64_t *order,
                         const int64_t *values, int64_t *ordered_values) {
    list_job job = {sweep, values, pointers, order, ordered_values};
    ns_presort plan = {.bytes_per_group = values ? 8 + 2 * NS_CACHE_LINE : 8 + NS_CACHE_LINE,
                       .needs_positions = true,
                       .rows = values ? &job.values : NULL,
                       .row_bytes = 8};
    NS_TRY(ns_presort_sweep(context, sweep, plan));
    NS_TRY(ns_slice_sweep(context, sweep, sizeof *pointers));
    ns_start_groups(context, sweep, pointers);
    ns_run_claims(context, sweep, pointers + 1, list_members, &job);
    return NS_OK;
}
