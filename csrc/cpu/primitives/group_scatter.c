#include "cpu/primitives/group_scatter.h"

enum {
    WORD = 64,
    CACHE_BYTES = 1 << 18,
    SCRATCH_BYTES_PER_ELEMENT = 20,
    MOST_OPTIONAL_SPANS = 256,
};

NS_TASK(bound_blocks, ns_scatter_plan) {
    const int64_t *index = job->index.data;
    for (int64_t block = begin; block < end; block++) {
        int64_t first = block * NS_SCATTER_BLOCK;
        int64_t stop = ns_min(first + NS_SCATTER_BLOCK, job->index.count);
        ns_bounds bounds = ns_no_bounds();
        ns_read_ahead(index + first, NS_SCATTER_BLOCK * sizeof *index);
        for (; job->words && first + WORD <= stop; first += WORD) {
            job->words[first / WORD] = ns_bounds_of_block(index + first, WORD);
            bounds = ns_join(bounds, job->words[first / WORD]);
        }
        job->blocks[block] = ns_join(bounds, ns_bounds_of_block(index + first, stop - first));
    }
}

static int64_t block_count(const ns_scatter_plan *plan) {
    return ns_ceil_div(plan->index.count, NS_SCATTER_BLOCK);
}

/* Whether spans of this many groups would read the input little more than once. */
static bool is_cheap(const ns_scatter_plan *plan, int64_t span) {
    int64_t blocks = block_count(plan), rereads = 0;
    for (int64_t block = 0; block < blocks; block++) {
        rereads += plan->blocks[block].high / span - plan->blocks[block].low / span;
    }
    return rereads <= blocks / 4 && plan->groups / span < MOST_OPTIONAL_SPANS;
}

ns_status ns_bound_index(ns_context *context, ns_ints index, int64_t limit, ns_scatter_plan *plan,
                         int64_t *largest) {
    *plan = (ns_scatter_plan){
        .index = index, .threads = ns_threads(context, index.count), .avx2 = context->avx2};
    int64_t blocks = block_count(plan), words = plan->threads > 1 ? index.count / WORD : 0;
    NS_SCRATCH(context, plan->blocks, blocks + words);
    if (words) plan->words = plan->blocks + blocks;
    ns_split(context, ns_parts(context, index.count), blocks, bound_blocks, plan);
    ns_bounds bounds = ns_no_bounds();
    for (int64_t block = 0; block < blocks; block++) bounds = ns_join(bounds, plan->blocks[block]);
    *largest = ns_max(bounds.high, -1);
    return ns_check_bounds(context, index, bounds, limit);
}

void ns_cut_spans(ns_scatter_plan *plan, int64_t groups) {
    plan->groups = groups;
    plan->span = ns_max(ns_ceil_div(plan->groups, plan->threads), 1);
    /* More spans than threads even out groups of unequal sizes. */
    int64_t finer = ns_ceil_div(plan->span, 4);
    if (plan->threads > 1 && is_cheap(plan, finer)) plan->span = finer;
}

ns_status ns_plan_scatter(ns_context *context, ns_ints index, int64_t groups,
                          ns_scatter_plan *plan) {
    int64_t largest;
    NS_TRY(ns_bound_index(context, index, groups, plan, &largest));
    if (groups == NS_INFER) NS_TRY(ns_infer_groups(context, index, largest, &groups));
    ns_cut_spans(plan, groups);
    return NS_OK;
}

void ns_narrow_spans(ns_scatter_plan *plan, int64_t bytes) {
    int64_t cached = ns_max(CACHE_BYTES / bytes, 1);
    int64_t allowed = plan->index.count * SCRATCH_BYTES_PER_ELEMENT / plan->threads / bytes;
    while (plan->span > cached && !plan->sorted.starts) {
        int64_t half = ns_ceil_div(plan->span, 2);
        if (plan->span <= allowed && !is_cheap(plan, half)) break;
        plan->span = half;
    }
}

typedef struct {
    ns_task_fn *task;
    void *job;
    int64_t groups;
} slice_job;

NS_TASK(run_slices, slice_job) {
    for (int64_t slice = begin; slice < end; slice++)
        job->task(job->job, 0, job->groups, (int)slice);
}

void ns_run_scatter(ns_context *context, const ns_scatter_plan *plan, ns_task task, void *job) {
    if (plan->slices.count) {
        slice_job each = {plan->avx2 ? task.avx2 : task.portable, job, plan->groups};
        ns_share(context, plan->threads, plan->slices.count, 1, run_slices, &each);
    } else {
        ns_share(context, plan->threads, plan->groups, plan->span, task, job);
    }
}

void ns_find_members(ns_members *members, const ns_scatter_plan *plan, int64_t begin, int64_t end,
                     int part) {
    const int64_t *starts = plan->sorted.starts;
    members->plan = plan;
    members->begin = begin;
    members->end = end;
    members->next = starts ? starts[begin / plan->span] : 0;
    members->stop = starts ? starts[begin / plan->span + 1] : plan->index.count;
    if (plan->slices.count) {
        int64_t length = ns_ceil_div(plan->index.count, (int64_t)plan->slices.count * WORD) * WORD;
        members->next = part * length;
        members->stop = ns_min(members->next + length, members->stop);
    }
    members->positions = members->own_positions;
    members->rows = plan->sorted.rows ? members->own_rows : members->own_positions;
}

NS_INLINE void count_up(int64_t *values, int64_t first, int64_t count) {
    for (int64_t j = 0; j < count; j++) values[j] = first + j;
}

NS_INLINE void use_own_groups(ns_members *members, int64_t count) {
    for (int64_t j = 0; j < NS_SCATTER_AHEAD; j++) members->own_groups[count + j] = members->begin;
    members->groups = members->own_groups;
    members->count = count;
}

NS_INLINE void take_sorted(ns_members *members) {
    const ns_scatter_plan *plan = members->plan;
    int64_t first = members->next, count = ns_min(NS_SCATTER_BLOCK, members->stop - first);
    const uint32_t *groups = plan->sorted.groups, *positions = plan->sorted.positions;
    ns_read_ahead(groups + first, count * 4);
    if (positions) ns_read_ahead(positions + first, count * 4);
    for (int64_t j = 0; j < count; j++) members->own_groups[j] = groups[first + j];
    for (int64_t j = 0; positions && j < count; j++)
        members->own_positions[j] = positions[first + j];
    if (plan->sorted.rows) count_up(members->own_rows, first, count);
    members->next += count;
    use_own_groups(members, count);
}

NS_INLINE bool is_outside(const ns_members *members, ns_bounds bounds) {
    return bounds.high < members->begin || bounds.low >= members->end;
}

NS_INLINE bool is_inside(const ns_members *members, ns_bounds bounds) {
    return bounds.low >= members->begin && bounds.high < members->end;
}

/* Appends the span's members among up to 64 elements, and returns the new count. */
NS_INLINE int64_t take_word(ns_members *members, int64_t first, int64_t width, int64_t count) {
    const ns_scatter_plan *plan = members->plan;
    const int64_t *index = plan->index.data + first;
    int64_t *groups = members->own_groups, *positions = members->own_positions;
    bool is_known = plan->words && width == WORD;
    ns_bounds bounds =
        is_known ? plan->words[first / WORD] : plan->blocks[first / NS_SCATTER_BLOCK];
    if (is_outside(members, bounds)) return count;
    if (is_inside(members, bounds)) {
        for (int64_t i = 0; i < width; i++) groups[count + i] = index[i];
        count_up(positions + count, first, width);
        return count + width;
    }
    uint64_t inside = 0;
    for (int64_t i = 0, begin = members->begin, span = members->end - begin; i < width; i++) {
        inside |= (uint64_t)ns_within(index[i] - begin, span) << i;
    }
    for (; inside; inside &= inside - 1, count++) {
        positions[count] = first + __builtin_ctzll(inside);
        groups[count] = index[__builtin_ctzll(inside)];
    }
    return count;
}

/* The processor's own prefetching loses its way among the skipped words. */
NS_INLINE void prefetch_word(const ns_members *members, int64_t first) {
    const ns_scatter_plan *plan = members->plan;
    if (!plan->words || first + WORD > members->stop) return;
    if (is_outside(members, plan->words[first / WORD])) return;
    for (int64_t i = 0; i < WORD; i += 8) __builtin_prefetch(plan->index.data + first + i);
}

NS_INLINE void take_unsorted(ns_members *members) {
    const ns_scatter_plan *plan = members->plan;
    int64_t count = 0, next = members->next, stop = members->stop;
    while (next < stop && count + WORD <= NS_SCATTER_BLOCK) {
        ns_bounds block = plan->blocks[next / NS_SCATTER_BLOCK];
        if (is_outside(members, block)) {
            next += NS_SCATTER_BLOCK;
        } else if (is_inside(members, block) && next % NS_SCATTER_BLOCK == 0 &&
                   stop - next >= NS_SCATTER_BLOCK + NS_SCATTER_AHEAD) {
            if (count > 0) break;
            count_up(members->own_positions, next, NS_SCATTER_BLOCK);
            members->groups = plan->index.data + next;
            members->count = NS_SCATTER_BLOCK;
            members->share_a_group = block.low == block.high;
            members->next = next + NS_SCATTER_BLOCK;
            return;
        } else {
            prefetch_word(members, next + NS_SCATTER_BLOCK);
            count = stop - next >= WORD ? take_word(members, next, WORD, count)
                                        : take_word(members, next, stop - next, count);
            next += WORD;
        }
    }
    members->next = next;
    use_own_groups(members, count);
}

NS_STEP(take_members, ns_members) {
    job->share_a_group = false;
    if (job->plan->sorted.starts) {
        take_sorted(job);
    } else {
        take_unsorted(job);
    }
}

bool ns_next_members(ns_members *members) {
    take_members(members->plan->avx2, members);
    return members->count > 0;
}

void ns_keep_flagged(ns_members *members, const uint8_t *flags) {
    int64_t kept = 0;
    for (int64_t j = 0; j < members->count; j++) {
        int64_t row = members->rows[j];
        members->own_groups[kept] = members->groups[j];
        members->own_positions[kept] = members->positions[j];
        members->own_rows[kept] = row;
        kept += flags[row] != 0;
    }
    members->share_a_group &= kept > 0;
    use_own_groups(members, kept);
}
