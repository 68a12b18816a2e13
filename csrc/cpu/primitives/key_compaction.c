#include "cpu/primitives/key_compaction.h"

#include "cpu/primitives/radix_buckets.h"
#include "cpu/primitives/rank_bitmap.h"

/* Float scans seldom fill larger blocks well enough. */
enum { BLOCKS_PER_KEY = 16, LARGEST_SHIFT = 8 };
enum { CACHED_GRAINS = 4 };

typedef struct {
    ns_squeeze squeeze;
    ns_set occupied;
    const int64_t *keys;
    int64_t *out;
} squeeze_job;

NS_TASK(squeeze_range, squeeze_job) {
    squeeze_job own = *job;
    int shift = own.squeeze.shift;
    for (int64_t i = begin; i < end; i++) {
        ns_read_ahead(own.keys + i, 1);
        uint64_t offset = ns_gap(own.squeeze.low, own.keys[i]);
        int64_t block = ns_words_rank(own.occupied.words, offset >> shift);
        own.out[i] = block << shift | (int64_t)(offset & ~(UINT64_MAX << shift));
    }
}

NS_TASK(restore_range, squeeze_job) {
    ns_squeeze squeeze = job->squeeze;
    int64_t *keys = job->out;
    for (int64_t i = begin; i < end; i++) {
        uint64_t start = (uint64_t)squeeze.blocks[keys[i] >> squeeze.shift] << squeeze.shift;
        uint64_t within = (uint64_t)keys[i] & ~(UINT64_MAX << squeeze.shift);
        keys[i] = (int64_t)((uint64_t)squeeze.low + start + within);
    }
}

ns_status ns_squeeze_keys(ns_context *context, const int64_t *keys, int64_t count, ns_bounds bounds,
                          int64_t widest, int64_t *out, ns_squeeze *squeeze) {
    int shift = ns_bit_width(ns_gap(bounds.low, bounds.high) / BLOCKS_PER_KEY / (uint64_t)count);
    if (shift > LARGEST_SHIFT) return NS_OK;
    /* In no order, keys would miss the cache here so often that a sort is faster. */
    if (count > CACHED_GRAINS * context->grain &&
        ns_is_scattered(keys, count, bounds.low, bounds.high))
        return NS_OK;
    squeeze_job job = {.squeeze = {.low = bounds.low, .shift = shift}, .keys = keys, .out = out};
    NS_TRY(ns_make_set_of_blocks(context, keys, count, bounds, shift, &job.occupied));
    if (job.occupied.members << shift <= widest) {
        NS_SCRATCH(context, job.squeeze.blocks, job.occupied.members);
        ns_list_set(context, &job.occupied, job.squeeze.blocks);
        ns_for(context, count, squeeze_range, &job);
        job.squeeze.bounds = (ns_bounds){0, (job.occupied.members << shift) - 1};
        *squeeze = job.squeeze;
    }
    ns_free_set(context, &job.occupied);
    return NS_OK;
}

void ns_restore_keys(ns_context *context, const ns_squeeze *squeeze, int64_t *keys, int64_t count) {
    squeeze_job job = {.squeeze = *squeeze, .out = keys};
    ns_for(context, count, restore_range, &job);
}
