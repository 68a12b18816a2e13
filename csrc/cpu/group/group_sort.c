#include "cpu/group/group_sort.h"

#include "common/number.h"
#include "cpu/primitives/group_members.h"
#include "cpu/primitives/thread_tables.h"

NS_TASK(collect_values, ns_grouped_values) {
    ns_matrix values = job->values;
    int64_t column = job->column, slots[NS_SCATTER_BLOCK] = {0};
    uint64_t keys[NS_SCATTER_BLOCK];
    ns_pair *pairs = job->members;
    NS_FOR_BATCHES(members, job->plan, begin, end, part) {
        ns_claim_slots(&members, ns_table_of(job->plan, part, job->pointers + 1), slots);
        for (int64_t j = 0; j < members.count; j++) {
            __builtin_prefetch(&pairs[slots[j]], 1);
            int64_t cell = members.rows[j] * values.columns + column;
            keys[j] = ns_key_of_integer(ns_load_integer(values.data, values.type, cell));
        }
        for (int64_t j = 0; j < members.count; j++) {
            pairs[slots[j]] = (ns_pair){keys[j], members.positions[j]};
        }
    }
}

ns_status ns_prepare_grouping(ns_context *context, ns_scatter_plan *plan, ns_matrix values,
                              ns_grouped_values *grouped) {
    *grouped = (ns_grouped_values){.plan = plan, .values = values};
    NS_SCRATCH(context, grouped->pointers, plan->groups + 1);
    NS_SCRATCH(context, grouped->members, values.rows);
    NS_TRY(ns_slice_input(context, plan, sizeof *grouped->pointers));
    return ns_make_sort_room(context, values.rows, &grouped->room);
}

void ns_group_values(ns_context *context, ns_grouped_values *grouped) {
    ns_start_groups(context, grouped->plan, grouped->pointers);
    ns_run_claims(context, grouped->plan, grouped->pointers + 1, collect_values, grouped);
}

typedef struct {
    ns_grouped_values grouped;
    void *out;
} vote_job;

NS_TASK(elect, vote_job) {
    ns_matrix values = job->grouped.values;
    for (int64_t group = begin; group < end; group++) {
        ns_pair *members;
        int64_t size = ns_sort_group(&job->grouped, group, part, &members), run = 0, longest = 0;
        uint64_t winner = ns_key_of_integer(0);
        for (int64_t i = 0; i < size; i++) {
            run = i > 0 && members[i].key == members[i - 1].key ? run + 1 : 1;
            winner = run > longest ? members[i].key : winner;
            longest = ns_max(longest, run);
        }
        int64_t cell = group * values.columns + job->grouped.column;
        ns_store_integer(job->out, values.type, cell, ns_integer_of_key(winner));
    }
}

ns_status ns_vote(ns_context *context, ns_scatter_plan *plan, ns_matrix src, void *out) {
    vote_job job = {.out = out};
    NS_TRY(ns_prepare_grouping(context, plan, src, &job.grouped));
    for (; job.grouped.column < src.columns; job.grouped.column++) {
        ns_group_values(context, &job.grouped);
        ns_share_groups(context, src.rows, plan->groups, elect, &job);
    }
    return NS_OK;
}
