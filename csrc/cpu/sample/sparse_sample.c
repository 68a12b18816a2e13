/* A uniform sample of each segment. */
#include "common/sample.h"

#include "cpu/kernels.h"
#include "cpu/primitives/group_members.h"
#include "cpu/primitives/presort.h"
#include "cpu/primitives/rank_bitmap.h"
#include "cpu/primitives/thread_tables.h"

/* Sets kept[rank] for the ranks in the subset, and clears the rest. */
NS_INLINE void flag_subset(ns_subset subset, uint8_t *kept) {
    uint8_t taken = !subset.leaves_out;
    memset(kept, subset.leaves_out, (size_t)(subset.base + subset.steps));
    for (int64_t step = 0; step < subset.steps; step++) {
        int64_t rank = ns_proposal(subset, step);
        kept[kept[rank] == taken ? subset.base + step : rank] = taken;
    }
}

/* Think of the eligible elements as sorted by segment. `kept` flags the drawn ones in that order,
 * so an element's rank among the set flags is its place in the result. */
typedef struct {
    ns_scatter_plan plan;
    const int64_t *ids;
    ns_quota quota;
    uint64_t seed;
    const void *eligible; /* A flag for each row. */
    int64_t *next_flag;   /* [segments + 1] */
    int64_t *pointers, *idx;
    uint8_t *kept;
    ns_set drawn;
} segments_job;

/* Computes how many elements each segment draws. `pointers` holds the segments' sizes, and
 * `next_flag` their counts of eligible members. */
NS_TASK(count_draws, segments_job) {
    for (int64_t g = begin; g < end; g++) {
        if (!job->eligible) job->next_flag[g] = job->pointers[g];
        job->pointers[g] = ns_min(ns_sample_count(job->pointers[g], job->quota), job->next_flag[g]);
    }
}

NS_TASK(draw_ranks, segments_job) {
    for (int64_t g = begin; g < end; g++) {
        int64_t size = job->next_flag[g + 1] - job->next_flag[g];
        int64_t count = job->pointers[g + 1] - job->pointers[g], id = job->ids ? job->ids[g] : g;
        flag_subset(ns_plan_subset(job->seed, id, size, count), job->kept + job->next_flag[g]);
    }
}

NS_TASK(collect_members, segments_job) {
    const ns_word *drawn = job->drawn.words;
    int64_t *idx = job->idx, flags[NS_SCATTER_BLOCK] = {0}, slots[NS_SCATTER_BLOCK],
            chosen[NS_SCATTER_BLOCK];
    NS_FOR_BATCHES(members, &job->plan, begin, end, part) {
        if (job->eligible) ns_keep_flagged(&members, job->eligible);
        ns_claim_slots(&members, ns_table_of(&job->plan, part, job->next_flag), flags);
        int64_t count = 0;
        for (int64_t first = 0; first < members.count; first += 64) {
            /* A mask, as a branch on a random flag cannot be predicted. */
            uint64_t mask = 0;
#pragma GCC unroll 4
            for (int64_t j = ns_min(first + 64, members.count) - 1; j >= first; j--) {
                mask = 2 * mask + ns_words_have(drawn, (uint64_t)flags[j]);
            }
            for (; mask; mask &= mask - 1, count++) {
                int64_t j = first + __builtin_ctzll(mask);
                slots[count] = ns_words_rank(drawn, (uint64_t)flags[j]);
                __builtin_prefetch(idx + slots[count], 1);
                chosen[count] = members.positions[j];
            }
        }
        ns_scatter(idx, slots, chosen, count);
    }
}

static ns_status flag_members(ns_context *context, ns_ints members, int64_t count,
                              const void **eligible) {
    ns_bounds bounds;
    ns_set distinct;
    NS_TRY(ns_check_indices(context, members, count, &bounds));
    NS_TRY(ns_make_set_of_distinct(context, members, bounds, &distinct));
    uint8_t *flags;
    NS_SCRATCH(context, flags, count);
    memset(flags, 0, (size_t)count);
    for (int64_t i = 0; i < members.count; i++) flags[members.data[i]] = 1;
    *eligible = flags;
    return NS_OK;
}

ns_status ns_cpu_sparse_sample(ns_context *context, ns_ints index, ns_ints ids, ns_quota quota,
                               ns_mask mask, uint64_t seed, ns_result *idx, ns_result *pointers) {
    segments_job job = {.ids = ids.data, .quota = quota, .seed = seed, .eligible = mask.flags};
    NS_TRY(ns_plan_scatter(context, index, ids.data ? ids.count : NS_INFER, &job.plan));
    if (mask.members.data) NS_TRY(flag_members(context, mask.members, index.count, &job.eligible));
    ns_presort needs = {.bytes_per_group = 8 + 2 * NS_CACHE_LINE,
                        .keeps_positions = true,
                        .rows = job.eligible ? &job.eligible : NULL,
                        .row_bytes = 1};
    NS_TRY(ns_presort_input(context, &job.plan, needs));
    NS_TRY(ns_slice_input(context, &job.plan, sizeof *job.next_flag));
    int64_t segments = job.plan.groups;
    NS_RESULT(context, job.pointers, pointers, segments + 1);
    NS_SCRATCH(context, job.next_flag, segments + 1);
    ns_count_members(context, &job.plan, NULL, job.pointers);
    if (job.eligible) ns_count_members(context, &job.plan, job.eligible, job.next_flag);
    ns_for(context, segments, count_draws, &job);
    job.pointers[segments] = ns_prefix_sum(context, job.pointers, segments);
    int64_t flags = job.next_flag[segments] = ns_prefix_sum(context, job.next_flag, segments);

    NS_SCRATCH(context, job.kept, flags);
    ns_share_groups(context, index.count, segments, draw_ranks, &job);
    NS_TRY(ns_make_set_of_flags(context, job.kept, flags, &job.drawn));
    context->release(context, job.kept);
    NS_RESULT(context, job.idx, idx, job.pointers[segments]);
    ns_run_claims(context, &job.plan, job.next_flag, collect_members, &job);
    return NS_OK;
}

typedef struct {
    const int64_t *sizes;
    ns_quota quota;
    int64_t *counts;
} counts_job;

NS_TASK(apply_quota, counts_job) {
    for (int64_t i = begin; i < end; i++)
        job->counts[i] = ns_sample_count(job->sizes[i], job->quota);
}

ns_status ns_cpu_sample_counts(ns_context *context, ns_ints sizes, ns_quota quota,
                               ns_result *counts) {
    counts_job job = {.sizes = sizes.data, .quota = quota};
    NS_RESULT(context, job.counts, counts, sizes.count);
    ns_for(context, sizes.count, apply_quota, &job);
    return NS_OK;
}
