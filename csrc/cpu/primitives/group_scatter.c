#include "cpu/primitives/group_scatter.h"

enum {
    WORD = 64,
    CACHE_BYTES = 1 << 18,
    SCRATCH_BYTES_PER_ELEMENT = 20,
    MOST_OPTIONAL_SPANS = 256,
};

NS_TASK(bound_blocks, ns_sweep) {
    const int64_t *index = job->index.data;
    for (int64_t block = begin; block < end; block++) {
        int64_t first = block * NS_SWEEP_BLOCK;
        int64_t stop = ns_min(first + NS_SWEEP_BLOCK, job->index.count);
        ns_bounds bounds = ns_no_bounds();
        ns_read_ahead(index + first, NS_SWEEP_BLOCK * sizeof *index);
        for (; job->words && first + WORD <= stop; first += WORD) {
            job->words[first / WORD] = ns_bounds_of_block(index + first, WORD);
            bounds = ns_join(bounds, job->words[first / WORD]);
        }
        job->blocks[block] = ns_join(bounds, ns_bounds_of_block(index + first, stop - first));
    }
}

static int64_t block_count(const ns_sweep *sweep) {
    return ns_ceil_div(sweep->index.count, NS_SWEEP_BLOCK);
}

/* Whether spans of this many groups would read the input little more than once. */
static bool is_cheap(const ns_sweep *sweep, int64_t span) {
    int64_t blocks = block_count(sweep), rereads = 0;
    for (int64_t block = 0; block < blocks; block++) {
        rereads += sweep->blocks[block].high / span - sweep->blocks[block].low / span;
    }
    return rereads <= blocks / 4 && sweep->groups / span < MOST_OPTIONAL_SPANS;
}

ns_status ns_bound_sweep(ns_context *context, ns_ints index, int64_t limit, ns_sweep *sweep,
                         int64_t *largest) {
    *sweep = (ns_sweep){
        .index = index, .threads = ns_threads(context, index.count), .avx2 = context->avx2};
    int64_t blocks = block_count(sweep), words = sweep->threads > 1 ? index.count / WORD : 0;
    NS_SCRATCH(context, sweep->blocks, blocks + words);
    if (words) sweep->words = sweep->blocks + blocks;
    ns_split(context, ns_parts(context, index.count), blocks, bound_blocks, sweep);
    ns_bounds bounds = ns_no_bounds();
    for (int64_t block = 0; block < blocks; block++) bounds = ns_join(bounds, sweep->blocks[block]);
    *largest = ns_max(bounds.high, -1);
    return ns_check_bounds(context, index, bounds, limit);
}

void ns_cut_sweep(ns_sweep *sweep, int64_t groups) {
    sweep->groups = groups;
    sweep->span = ns_max(ns_ceil_div(sweep->groups, sweep->threads), 1);
    /* More spans than threads even out groups of unequal sizes. */
    int64_t finer = ns_ceil_div(sweep->span, 4);
    if (sweep->threads > 1 && is_cheap(sweep, finer)) sweep->span = finer;
}

ns_status ns_plan_sweep(ns_context *context, ns_ints index, int64_t groups, ns_sweep *sweep) {
    int64_t largest;
    NS_TRY(ns_bound_sweep(context, index, groups, sweep, &largest));
    if (groups == NS_INFER) NS_TRY(ns_infer_groups(context, index, largest, &groups));
    ns_cut_sweep(sweep, groups);
    return NS_OK;
}

void ns_narrow_sweep(ns_sweep *sweep, int64_t bytes) {
    int64_t cached = ns_max(CACHE_BYTES / bytes, 1);
    int64_t allowed = sweep->index.count * SCRATCH_BYTES_PER_ELEMENT / sweep->threads / bytes;
    while (sweep->span > cached && !sweep->sorted.starts) {
        int64_t half = ns_ceil_div(sweep->span, 2);
        if (sweep->span <= allowed && !is_cheap(sweep, half)) break;
        sweep->span = half;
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

void ns_run_sweep(ns_context *context, const ns_sweep *sweep, ns_task task, void *job) {
    if (sweep->slices.count) {
        slice_job each = {sweep->avx2 ? task.avx2 : task.portable, job, sweep->groups};
        ns_share(context, sweep->threads, sweep->slices.count, 1, run_slices, &each);
    } else {
        ns_share(context, sweep->threads, sweep->groups, sweep->span, task, job);
    }
}

void ns_find_members(ns_members *members, const ns_sweep *sweep, int64_t begin, int64_t end,
                     int part) {
    const int64_t *starts = sweep->sorted.starts;
    members->sweep = sweep;
    members->begin = begin;
    members->end = end;
    members->next = starts ? starts[begin / sweep->span] : 0;
    members->stop = starts ? starts[begin / sweep->span + 1] : sweep->index.count;
    if (sweep->slices.count) {
        int64_t length =
            ns_ceil_div(sweep->index.count, (int64_t)sweep->slices.count * WORD) * WORD;
        members->next = part * length;
        members->stop = ns_min(members->next + length, members->stop);
    }
    members->positions = members->own_positions;
    members->rows = sweep->sorted.rows ? members->own_rows : members->own_positions;
}

NS_INLINE void count_up(int64_t *values, int64_t first, int64_t count) {
    for (int64_t j = 0; j < count; j++) values[j] = first + j;
}

NS_INLINE void use_own_groups(ns_members *members, int64_t count) {
    for (int64_t j = 0; j < NS_SWEEP_AHEAD; j++) members->own_groups[count + j] = members->begin;
    members->groups = members->own_groups;
    members->count = count;
}

NS_INLINE void take_sorted(ns_members *members) {
    const ns_sweep *sweep = members->sweep;
    int64_t first = members->next, count = ns_min(NS_SWEEP_BLOCK, members->stop - first);
    const uint32_t *groups = sweep->sorted.groups, *positions = sweep->sorted.positions;
    ns_read_ahead(groups + first, count * 4);
    if (positions) ns_read_ahead(positions + first, count * 4);
    for (int64_t j = 0; j < count; j++) members->own_groups[j] = groups[first + j];
    for (int64_t j = 0; positions && j < count; j++)
        members->own_positions[j] = positions[first + j];
    if (sweep->sorted.rows) count_up(members->own_rows, first, count);
    members->next += count;
    use_own_groups(members, count);
}

NS_INLINE bool is_outside(const ns_members *members, ns_bounds bounds) {
    return bounds.high < members->begin || bounds.low >= members->end;
}

NS_INLINE bool is_inside(const ns_members *members, ns_bounds bounds) {
    return bounds.low >= members->begin && bounds.high < members->end;
}

/* Appends the span's members among up to 64 elements, and gives the new count. */
NS_INLINE int64_t take_word(ns_members *members, int64_t first, int64_t width, int64_t count) {
    const ns_sweep *sweep = members->sweep;
    const int64_t *index = sweep->index.data + first;
    int64_t *groups = members->own_groups, *positions = members->own_positions;
    bool is_known = sweep->words && width == WORD;
    ns_bounds bounds =
        is_known ? sweep->words[first / WORD] : sweep->blocks[first / NS_SWEEP_BLOCK];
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
    const ns_sweep *sweep = members->sweep;
    if (!sweep->words || first + WORD > members->stop) return;
    if (is_outside(members, sweep->words[first / WORD])) return;
    for (int64_t i = 0; i < WORD; i += 8) __builtin_prefetch(sweep->index.data + first + i);
}

NS_INLINE void take_unsorted(ns_members *members) {
    const ns_sweep *sweep = members->sweep;
    int64_t count = 0, next = members->next, stop = members->stop;
    while (next < stop && count + WORD <= NS_SWEEP_BLOCK) {
        ns_bounds block = sweep->blocks[next / NS_SWEEP_BLOCK];
        if (is_outside(members, block)) {
            next += NS_SWEEP_BLOCK;
        } else if (is_inside(members, block) && next % NS_SWEEP_BLOCK == 0 &&
                   stop - next >= NS_SWEEP_BLOCK + NS_SWEEP_AHEAD) {
            if (count > 0) break;
            count_up(members->own_positions, next, NS_SWEEP_BLOCK);
            members->groups = sweep->index.data + next;
            members->count = NS_SWEEP_BLOCK;
            members->share_a_group = block.low == block.high;
            members->next = next + NS_SWEEP_BLOCK;
            return;
        } else {
            prefetch_word(members, next + NS_SWEEP_BLOCK);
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
    if (job->sweep->sorted.starts) {
        take_sorted(job);
    } else {
        take_unsorted(job);
    }
}

bool ns_next_members(ns_members *members) {
    take_members(members->sweep->avx2, members);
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
