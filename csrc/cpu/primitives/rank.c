#include "cpu/primitives/rank.h"

#include "cpu/primitives/key_compaction.h"
#include "cpu/primitives/rank_lanes.h"
#include "cpu/primitives/sort.h"

/* A bitmap is faster than a sort, and no larger, while the range has at most this many values for
 * each key. */
enum { DENSE_SPREAD = 48, BLOCK = 128, WORDS_AHEAD = 96, PREFETCH_DISTANCE = 48 };
/* 2 MB of positions at the usual grain. */
enum { CACHED_GRAINS = 16 };

typedef struct {
    const int64_t *keys;
    int64_t count;
    int64_t *ranks, *last, *distinct, low;
    ns_set set;
    bool is_last_large; /* `last` outgrows the cache. */
    ns_pair *sorted;
    int64_t before[NS_MAX_PARTS];
} rank_job;

/* Only the last part that holds a key writes its position. `later` has the keys of later parts. */
NS_INLINE void rank_range(const rank_job *job, int64_t begin, int64_t end, const uint64_t *later,
                          bool is_large, bool with_avx2) {
    const ns_word *words = job->set.words;
    int64_t low = job->set.low, *last = job->last, positions[BLOCK] = {0};
    uint8_t is_own[BLOCK] = {0};
    for (int64_t first = begin; first < end; first += BLOCK) {
        const int64_t *keys = job->keys + first, count = ns_min(BLOCK, end - first);
        int64_t *ranks = job->ranks + first, lead = ns_min(WORDS_AHEAD, end - first - count);
        for (int64_t i = 0; (is_large || later) && i < count; i++) {
            uint64_t offset = ns_gap(low, keys[i]);
            if (later) is_own[i] = (~later[offset / 64] >> (offset % 64)) & 1;
            if (!is_large) continue;
            /* A large set waits for memory, so its ranks go between the prefetches. */
            uint64_t w = ns_gap(low, keys[i + lead]) / 64;
            __builtin_prefetch(&words[w]);
            if (later) __builtin_prefetch(&later[w]);
            ns_read_ahead(keys + i, 1);
            int64_t rank = ranks[i] = ns_words_rank(words, offset);
            if (last) __builtin_prefetch(&last[later ? rank & -(int64_t)is_own[i] : rank], 1);
        }
        if (!is_large) ns_rank_values(with_avx2, words, low, 0, keys, count, ranks);
        if (!is_large && job->is_last_large) {
#pragma GCC unroll 4
            for (int64_t i = 0; i < count; i++)
                __builtin_prefetch(&last[later ? ranks[i] & -(int64_t)is_own[i] : ranks[i]], 1);
        }
        if (!last) continue;
        if (!later || !memchr(is_own, 0, (size_t)count)) {
            for (int64_t i = 0; i < count; i++) positions[i] = first + i;
            ns_scatter(last, ranks, positions, count);
            continue;
        }
        for (int64_t i = 0; i < count; i += 64) {
            for (uint64_t own = ns_pack_flags(is_own + i, count - i); own; own &= own - 1) {
                last[ranks[i + __builtin_ctzll(own)]] = first + i + __builtin_ctzll(own);
            }
        }
    }
}

NS_TASK(rank_in_set, rank_job) {
    const ns_set *set = &job->set;
    if (job->last && part < set->parts - 1) {
        rank_range(job, begin, end, set->later + part * ns_set_words(set), set->is_large,
                   with_avx2);
    } else if (set->is_large) {
        rank_range(job, begin, end, NULL, true, with_avx2);
    } else {
        rank_range(job, begin, end, NULL, false, with_avx2);
    }
}

/* Moves a border between parts forward to where a key begins. */
static int64_t next_key(const rank_job *job, int64_t i) {
    while (i > 0 && i < job->count && job->sorted[i].key == job->sorted[i - 1].key) i++;
    return i;
}

NS_TASK(count_sorted_keys, rank_job) {
    const ns_pair *sorted = job->sorted;
    int64_t keys = begin == 0 && end > 0;
    for (int64_t i = ns_max(begin, 1); i < end; i++) keys += sorted[i].key != sorted[i - 1].key;
    job->before[part] = keys;
}

NS_TASK(rank_sorted_keys, rank_job) {
    const ns_pair *sorted = job->sorted;
    int64_t *ranks = job->ranks, *last = job->last, *distinct = job->distinct;
    begin = next_key(job, begin);
    end = next_key(job, end);
    if (begin >= end) return;
    int64_t rank = job->before[part], latest = 0;
    uint64_t key = sorted[begin].key;
    for (int64_t i = begin; i < end; i++) {
        __builtin_prefetch(&ranks[sorted[ns_min(i + PREFETCH_DISTANCE, end - 1)].value], 1);
        int64_t fresh = sorted[i].key != key;
        key = sorted[i].key;
        rank += fresh;
        latest = ns_max(latest & (fresh - 1), sorted[i].value);
        ranks[sorted[i].value] = rank;
        if (last) last[rank] = latest;
        if (distinct) distinct[rank] = (int64_t)(key + (uint64_t)job->low);
    }
}

static bool is_dense(ns_bounds bounds, int64_t count) {
    return count == 0 || ns_gap(bounds.low, bounds.high) / DENSE_SPREAD <= (uint64_t)count;
}

ns_status ns_rank(ns_context *context, const int64_t *keys, int64_t count, ns_bounds bounds,
                  int64_t *ranks, ns_ranking *ranking) {
    rank_job job = {.keys = keys, .count = count, .ranks = ranks, .low = bounds.low};
    ns_squeeze squeeze = {0};
    if (is_dense(bounds, count)) {
        NS_TRY(ns_make_set(context, keys, count, bounds, &job.set));
    } else {
        NS_TRY(ns_squeeze_keys(context, keys, count, bounds, count * DENSE_SPREAD, ranks, &squeeze,
                               &job.set));
    }
    if (squeeze.blocks.words) job.keys = ranks;
    int parts = ns_parts(context, count);
    if (job.set.words) {
        ranking->distinct = job.set.members;
    } else {
        NS_TRY(ns_sort_keys(context, keys, count, bounds, &job.sorted));
        ns_split(context, parts, count, count_sorted_keys, &job);
        ranking->distinct = ns_prefix_sum_serial(job.before, parts);
    }
    if (ranking->result) {
        NS_RESULT(context, ranking->notes, ranking->result, ranking->distinct);
    } else if (ranking->note != NS_NOTE_NOTHING) {
        NS_SCRATCH(context, ranking->notes, ranking->distinct);
    }
    if (ranking->note == NS_NOTE_KEY) job.distinct = ranking->notes;
    if (ranking->note == NS_NOTE_LAST_POSITION) job.last = ranking->notes;
    if (job.set.words) {
        job.is_last_large = job.last && ranking->distinct > CACHED_GRAINS * context->grain;
        /* If most keys store a position, threads take a cached table's lines from each other. */
        bool is_cached = ranking->distinct <= 2 * (int64_t)CACHED_GRAINS * context->grain;
        if (job.last && is_cached && ranking->distinct > count / 2) job.set.parts = 1;
        ns_split(context, job.last ? job.set.parts : parts, count, rank_in_set, &job);
        if (job.distinct) ns_list_set(context, &job.set, job.distinct);
        ns_free_set(context, &job.set);
    } else {
        ns_split(context, parts, count, rank_sorted_keys, &job);
        context->release(context, job.sorted);
    }
    if (squeeze.blocks.words && job.distinct)
        NS_TRY(ns_restore_keys(context, &squeeze, job.distinct, ranking->distinct));
    ns_free_set(context, &squeeze.blocks);
    return NS_OK;
}

ns_status ns_compress(ns_context *context, int64_t *values, int64_t count, int64_t *distinct) {
    ns_ranking ranking = {.note = NS_NOTE_NOTHING};
    NS_TRY(ns_rank(context, values, count, ns_bounds_of(context, values, count), values, &ranking));
    *distinct = ranking.distinct;
    return NS_OK;
}
