#include "cpu/sweep.h"

enum { CACHE_BYTES = 1 << 18, SCRATCH_BYTES_PER_ELEMENT = 20, MOST_OPTIONAL_SPANS = 256 };

NS_TASK(bound_blocks, ns_sweep) {
    for (int64_t block = begin; block < end; block++) {
        int64_t first = block * NS_SWEEP_BLOCK;
        int64_t size = ns_min(NS_SWEEP_BLOCK, job->index.count - first);
        job->blocks[block] = ns_bounds_of_block(job->index.data + first, size);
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

ns_status ns_plan_sweep(ns_context *context, ns_ints index, int64_t groups, ns_sweep *sweep) {
    *sweep = (ns_sweep){.index = index, .groups = groups, .parts = ns_parts(context, index.count)};
    int64_t blocks = block_count(sweep);
    NS_SCRATCH(context, sweep->blocks, blocks);
    ns_split(context, sweep->parts, blocks, bound_blocks, sweep);
    ns_bounds bounds = ns_no_bounds();
    for (int64_t block = 0; block < blocks; block++) bounds = ns_join(bounds, sweep->blocks[block]);
    NS_TRY(ns_check_bounds(context, index, bounds, groups));
    if (groups == NS_INFER) {
        NS_TRY(ns_infer_groups(context, index, ns_max(bounds.high, -1), &sweep->groups));
    }
    sweep->span = ns_max(ns_ceil_div(sweep->groups, sweep->parts), 1);
    /* More spans than threads even out groups of unequal sizes. */
    int64_t finer = ns_ceil_div(sweep->span, 4);
    if (sweep->parts > 1 && is_cheap(sweep, finer)) sweep->span = finer;
    return NS_OK;
}

void ns_narrow_sweep(ns_sweep *sweep, int64_t bytes) {
    int64_t cached = ns_max(CACHE_BYTES / bytes, 1);
    int64_t allowed = sweep->index.count * SCRATCH_BYTES_PER_ELEMENT / sweep->parts / bytes;
    while (sweep->span > cached) {
        int64_t half = ns_ceil_div(sweep->span, 2);
        if (sweep->span <= allowed && !is_cheap(sweep, half)) break;
        sweep->span = half;
    }
}

void ns_run_sweep(ns_context *context, const ns_sweep *sweep, ns_task task, void *job) {
    ns_share(context, sweep->parts, sweep->groups, sweep->span, task, job);
}

typedef struct {
    const ns_sweep *sweep;
    const uint8_t *flags;
    int64_t *sizes;
} count_job;

NS_TASK(count_span, count_job) {
    const uint8_t *flags = job->flags;
    int64_t *sizes = job->sizes;
    memset(sizes + begin, 0, (size_t)(end - begin) * sizeof *sizes);
    NS_FOR_MEMBERS(group, job->sweep, begin, end) {
        __builtin_prefetch(&sizes[NS_GROUP_AHEAD], 1);
        sizes[group] += !flags || flags[NS_MEMBER_POSITION];
    }
}

void ns_count_members(ns_context *context, const ns_sweep *sweep, const uint8_t *flags,
                      int64_t *sizes) {
    count_job job = {sweep, flags, sizes};
    ns_run_sweep(context, sweep, count_span, &job);
}

void ns_start_groups(ns_context *context, const ns_sweep *sweep, int64_t *pointers) {
    pointers[0] = 0;
    ns_count_members(context, sweep, NULL, pointers + 1);
    ns_prefix_sum(context, pointers + 1, sweep->groups);
}

typedef struct {
    const ns_sweep *sweep;
    int64_t *pointers, *order;
} group_job;

NS_TASK(list_members, group_job) {
    int64_t *order = job->order, slots[NS_SWEEP_BLOCK];
    ns_members members;
    ns_find_members(&members, job->sweep, begin, end);
    while (ns_next_members(&members)) {
        ns_claim_slots(&members, job->pointers + 1, slots);
        ns_scatter(order, slots, members.positions, members.count);
    }
}

void ns_list_groups(ns_context *context, const ns_sweep *sweep, int64_t *pointers, int64_t *order) {
    group_job job = {sweep, pointers, order};
    ns_start_groups(context, sweep, pointers);
    ns_run_sweep(context, sweep, list_members, &job);
}
