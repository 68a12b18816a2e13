#include "cpu/primitives/key_compaction.h"

#include "cpu/primitives/radix_buckets.h"
#include "cpu/primitives/rank_lanes.h"

/* The set of smaller blocks leaves the cache sooner, and float scans seldom fill larger ones well
 * enough. */
enum { BLOCKS_PER_KEY = 16, LEAST_SHIFT = 5, LARGEST_SHIFT = 8 };
enum { CACHED_GRAINS = 4 };

typedef struct {
    ns_squeeze squeeze;
    const int64_t *keys;
    int64_t *out;
} squeeze_job;

NS_TASK(squeeze_range, squeeze_job) {
    ns_rank_values(with_avx2, job->squeeze.blocks.words, job->squeeze.low, job->squeeze.shift,
                   job->keys + begin, end - begin, job->out + begin);
}

ns_status ns_squeeze_keys(ns_context *context, const int64_t *keys, int64_t count, ns_bounds bounds,
                          int64_t widest, int64_t *out, ns_squeeze *squeeze, ns_set *set) {
    int shift = ns_bit_width(ns_gap(bounds.low, bounds.high) / BLOCKS_PER_KEY / (uint64_t)count);
    if (shift > LARGEST_SHIFT) return NS_OK;
    /* In no order, keys would miss the cache here so often that a sort is faster. */
    if (count > CACHED_GRAINS * context->grain &&
        ns_is_scattered(keys, count, bounds.low, bounds.high))
        return NS_OK;
    shift = (int)ns_max(shift, LEAST_SHIFT);
    ns_set blocks;
    NS_TRY(ns_make_set_of_blocks(context, keys, count, bounds, shift, &blocks));
    if (blocks.members << shift > widest) {
        ns_free_set(context, &blocks);
        return NS_OK;
    }
    context->release(context, blocks.later);
    blocks.later = NULL;
    *squeeze = (ns_squeeze){blocks, bounds.low, shift};
    ns_for(context, count, squeeze_range, &(squeeze_job){*squeeze, keys, out});
    return ns_make_set(context, out, count, (ns_bounds){0, (blocks.members << shift) - 1}, set);
}

typedef struct {
    int64_t low;
    int shift;
    int64_t *blocks, *keys;
} restore_job;

NS_TASK(restore_range, restore_job) {
    restore_job own = *job;
    for (int64_t i = begin; i < end; i++) {
        uint64_t start = (uint64_t)own.blocks[own.keys[i] >> own.shift] << own.shift;
        uint64_t within = (uint64_t)own.keys[i] & ~(UINT64_MAX << own.shift);
        own.keys[i] = (int64_t)((uint64_t)own.low + start + within);
    }
}

ns_status ns_restore_keys(ns_context *context, const ns_squeeze *squeeze, int64_t *keys,
                          int64_t count) {
    restore_job job = {.low = squeeze->low, .shift = squeeze->shift, .keys = keys};
    NS_SCRATCH(context, job.blocks, squeeze->blocks.members);
    ns_list_set(context, &squeeze->blocks, job.blocks);
    ns_for(context, count, restore_range, &job);
    context->release(context, job.blocks);
    return NS_OK;
}
