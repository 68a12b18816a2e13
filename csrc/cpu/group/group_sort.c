#include "cpu/group/group_sort.h"

#include "common/number.h"
#include "cpu/primitives/group_members.h"
#include "cpu/primitives/thread_tables.h"

NS_TASK(collect_values, ns_tally) {
    ns_matrix values = job->values;
    int64_t column = job->column, slots[NS_SWEEP_BLOCK] = {0};
    uint64_t keys[NS_SWEEP_BLOCK];
    ns_pair *pairs = job->members;
    NS_FOR_BATCHES(members, job->sweep, begin, end, part) {
        ns_claim_slots(&members, ns_table_of(job->sweep, part, job->pointers + 1), slots);
        for (int64_t j = 0; j < members.count; j++) {
            __builtin_prefetch(&pairs[slots[j]], 1);
            int64_t cell = members.rows[j] * values.columns + column;
            keys[j] = ns_key_of_whole(ns_load_whole(values.data, values.type, cell));
        }
        for (int64_t j = 0; j < members.count; j++) {
            pairs[slots[j]] = (ns_pair){keys[j], members.positions[j]};
        }
    }
}

ns_status ns_prepare_tally(ns_context *context, ns_sweep *sweep, ns_matrix values,
                           ns_tally *tally) {
    *tally = (ns_tally){.sweep = sweep, .values = values};
    NS_SCRATCH(context, tally->pointers, sweep->groups + 1);
    NS_SCRATCH(context, tally->members, values.rows);
    NS_TRY(ns_slice_sweep(context, sweep, sizeof *tally->pointers));
    return ns_make_sort_room(context, values.rows, &tally->room);
}

void ns_collect_tally(ns_context *context, ns_tally *tally) {
    ns_start_groups(context, tally->sweep, tally->pointers);
    ns_run_claims(context, tally->sweep, tally->pointers + 1, collect_values, tally);
}

typedef struct {
    ns_tally tally;
    void *out;
} vote_job;

NS_TASK(elect, vote_job) {
    ns_matrix values = job->tally.values;
    for (int64_t group = begin; group < end; group++) {
        ns_pair *members;
        int64_t size = ns_sort_group(&job->tally, group, part, &members), run = 0, longest = 0;
        uint64_t winner = ns_key_of_whole(0);
        for (int64_t i = 0; i < size; i++) {
            run = i > 0 && members[i].key == members[i - 1].key ? run + 1 : 1;
            winner = run > longest ? members[i].key : winner;
            longest = ns_max(longest, run);
        }
        int64_t cell = group * values.columns + job->tally.column;
        ns_store_whole(job->out, values.type, cell, ns_whole_of_key(winner));
    }
}

ns_status ns_vote(ns_context *context, ns_sweep *sweep, ns_matrix src, void *out) {
    vote_job job = {.out = out};
    NS_TRY(ns_prepare_tally(context, sweep, src, &job.tally));
    for (; job.tally.column < src.columns; job.tally.column++) {
        ns_collect_tally(context, &job.tally);
        ns_share_groups(context, src.rows, sweep->groups, elect, &job);
    }
    return NS_OK;
}
