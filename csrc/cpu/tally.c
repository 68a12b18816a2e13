#include "cpu/tally.h"

#include "common/number.h"
#include "cpu/group.h"
#include "cpu/kernels.h"
#include "cpu/sort.h"

enum { PREFETCH_DISTANCE = 24 };

typedef struct {
    const ns_sweep *sweep;
    ns_matrix values;
    int64_t column;
    int64_t *pointers;
    ns_pair *members; /* (value, position), by group. */
    ns_sort_room room;
} tally;

NS_TASK(collect_values, tally) {
    ns_matrix values = job->values;
    int64_t column = job->column, slots[NS_SWEEP_BLOCK];
    uint64_t keys[NS_SWEEP_BLOCK];
    ns_pair *pairs = job->members;
    NS_FOR_BATCHES(members, job->sweep, begin, end) {
        ns_claim_slots(&members, job->pointers + 1, slots);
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

static ns_status prepare(ns_context *context, const ns_sweep *sweep, ns_matrix values,
                         tally *work) {
    *work = (tally){.sweep = sweep, .values = values};
    NS_SCRATCH(context, work->pointers, sweep->groups + 1);
    NS_SCRATCH(context, work->members, values.rows);
    return ns_make_sort_room(context, values.rows, &work->room);
}

static void collect(ns_context *context, tally *work) {
    ns_start_groups(context, work->sweep, work->pointers);
    ns_run_sweep(context, work->sweep, collect_values, work);
}

/* Sorts a group's members by value, and gives their count. */
NS_INLINE int64_t sort_group(const tally *work, int64_t group, int part, const ns_pair **members) {
    int64_t start = work->pointers[group], size = work->pointers[group + 1] - start;
    if (size > 1) ns_sort_pairs(work->members + start, size, work->room, part);
    *members = work->members + start;
    return size;
}

typedef struct {
    tally work;
    void *out;
} vote_job;

NS_TASK(elect, vote_job) {
    ns_matrix values = job->work.values;
    for (int64_t group = begin; group < end; group++) {
        const ns_pair *members;
        int64_t size = sort_group(&job->work, group, part, &members), run = 0, longest = 0;
        uint64_t winner = ns_key_of_whole(0);
        for (int64_t i = 0; i < size; i++) {
            run = i > 0 && members[i].key == members[i - 1].key ? run + 1 : 1;
            winner = run > longest ? members[i].key : winner;
            longest = ns_max(longest, run);
        }
        int64_t cell = group * values.columns + job->work.column;
        ns_store_whole(job->out, values.type, cell, ns_whole_of_key(winner));
    }
}

ns_status ns_vote(ns_context *context, const ns_sweep *sweep, ns_matrix src, void *out) {
    vote_job job = {.out = out};
    NS_TRY(prepare(context, sweep, src, &job.work));
    for (; job.work.column < src.columns; job.work.column++) {
        collect(context, &job.work);
        ns_share_groups(context, src.rows, sweep->groups, elect, &job);
    }
    return NS_OK;
}

typedef struct {
    tally work;
    const int64_t *count, *y;
    struct {
        int64_t *pointers, *obj, *count, *y;
    } out;
} overlap_job;

NS_TASK(count_objects, overlap_job) {
    for (int64_t group = begin; group < end; group++) {
        const ns_pair *members;
        int64_t size = sort_group(&job->work, group, part, &members), objects = size > 0;
        for (int64_t i = 1; i < size; i++) objects += members[i].key != members[i - 1].key;
        job->out.pointers[group] = objects;
    }
}

NS_TASK(merge_objects, overlap_job) {
    const ns_pair *members = job->work.members;
    int64_t final = job->work.pointers[end] - 1;
    for (int64_t group = begin, slot = job->out.pointers[begin]; group < end; group++) {
        int64_t i = job->work.pointers[group], stop = job->work.pointers[group + 1];
        for (; i < stop; slot++) {
            uint64_t key = members[i].key, total = 0;
            int64_t last = 0;
            for (; i < stop && members[i].key == key; i++) {
                int64_t ahead = members[ns_min(i + PREFETCH_DISTANCE, final)].value;
                __builtin_prefetch(&job->count[ahead]);
                __builtin_prefetch(&job->y[ahead]);
                total += (uint64_t)job->count[members[i].value];
                last = ns_max(last, members[i].value);
            }
            job->out.obj[slot] = ns_whole_of_key(key);
            job->out.count[slot] = (int64_t)total;
            job->out.y[slot] = job->y[last];
        }
    }
}

ns_status ns_cpu_instance_overlaps(ns_context *context, ns_ints index, ns_ints obj, ns_ints count,
                                   ns_ints y, int64_t groups, ns_overlaps out) {
    ns_sweep sweep;
    NS_TRY(ns_plan_sweep(context, index, groups, &sweep));
    overlap_job job = {.count = count.data, .y = y.data};
    NS_RESULT(context, job.out.pointers, out.pointers, sweep.groups + 1);
    NS_TRY(prepare(context, &sweep, (ns_matrix){obj.data, NS_I64, obj.count, 1}, &job.work));
    collect(context, &job.work);
    ns_share_groups(context, index.count, sweep.groups, count_objects, &job);
    int64_t pairs = ns_prefix_sum(context, job.out.pointers, sweep.groups);
    job.out.pointers[sweep.groups] = pairs;
    NS_RESULT(context, job.out.obj, out.obj, pairs);
    NS_RESULT(context, job.out.count, out.count, pairs);
    NS_RESULT(context, job.out.y, out.y, pairs);
    ns_share_groups(context, index.count, sweep.groups, merge_objects, &job);
    return NS_OK;
}
