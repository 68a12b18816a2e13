#include "cpu/primitives/rank_bitmap.h"

/* 2 MB of words at the usual grain. It is counted in grains so that tests reach both paths with
 * small inputs. */
enum { CACHED_GRAINS = 8, PREFETCH_DISTANCE = 24 };

typedef struct {
    ns_set set;
    const int64_t *values;
    int64_t origin; /* A value's bit is (value - origin) >> shift. */
    int shift;
    const uint8_t *flags;
    int64_t *members;
    int64_t before[NS_MAX_PARTS];
} set_job;

/* Each part has a bitmap of its own, as atomic writes to a shared one cost more than the merge. */
NS_INLINE void mark_range(const set_job *job, int64_t begin, int64_t end, int part, size_t stride,
                          bool prefetches) {
    int64_t words = ns_set_words(&job->set), low = job->origin;
    int shift = job->shift;
    const int64_t *values = job->values;
    uint64_t *bits = part ? job->set.later + (part - 1) * words : (uint64_t *)job->set.words;
    memset(bits, 0, (size_t)words * stride * sizeof *bits);
    /* Four runs at once, as neighbours tend to share a word and would wait on each other's store.
     */
    int64_t run = ns_ceil_div(end - begin, 4), last = end - run;
    const int64_t starts[4] = {begin, ns_min(begin + run, last), ns_min(begin + 2 * run, last),
                               last};
    for (int64_t i = 0; i < run; i++) {
        for (int r = 0; prefetches && r < 4; r++) {
            int64_t ahead = values[starts[r] + ns_min(i + PREFETCH_DISTANCE, run - 1)];
            __builtin_prefetch(&bits[(ns_gap(low, ahead) >> shift) / 64 * stride], 1);
        }
        for (int r = 0; i % 8 == 0 && r < 4; r++) ns_read_ahead(values + starts[r] + i, 1);
        uint64_t offsets[4];
        for (int r = 0; r < 4; r++) offsets[r] = ns_gap(low, values[starts[r] + i]) >> shift;
        for (int r = 0; r < 4; r++)
            bits[offsets[r] / 64 * stride] |= (uint64_t)1 << (offsets[r] % 64);
    }
}

NS_TASK(mark_values, set_job) {
    const size_t stride = sizeof(ns_word) / sizeof(uint64_t);
    if (job->set.is_large) {
        mark_range(job, begin, end, part, part ? 1 : stride, true);
    } else if (part) {
        mark_range(job, begin, end, part, 1, false);
    } else {
        mark_range(job, begin, end, 0, stride, false);
    }
}

NS_TASK(pack_flags, set_job) {
    for (int64_t w = begin; w < end; w++) {
        job->set.words[w].bits = ns_pack_flags(job->flags + w * 64, job->set.range - w * 64);
    }
}

NS_TASK(merge_and_count, set_job) {
    ns_set set = job->set;
    int64_t words = ns_set_words(&set), members = 0;
    for (int64_t w = begin; w < end; w++) {
        uint64_t bits = 0;
        for (int64_t p = set.parts - 2; p >= 0; p--) bits = set.later[p * words + w] |= bits;
        bits |= set.words[w].bits;
        set.words[w] = (ns_word){bits, members};
        members += ns_popcount(bits);
    }
    job->before[part] = members;
}

NS_TASK(add_earlier_parts, set_job) {
    int64_t before = job->before[part];
    if (before == 0) return;
    for (int64_t w = begin; w < end; w++) job->set.words[w].before += before;
}

void ns_count_set(ns_context *context, ns_set *set) {
    set_job job = {.set = *set};
    int64_t words = ns_set_words(set);
    int parts = ns_parts(context, words);
    ns_split(context, parts, words, merge_and_count, &job);
    set->members = ns_prefix_sum_serial(job.before, parts);
    ns_split(context, parts, words, add_earlier_parts, &job);
}

ns_status ns_begin_set(ns_context *context, int64_t range, ns_set *set) {
    *set = (ns_set){.range = range, .parts = 1};
    NS_SCRATCH(context, set->words, ns_set_words(set));
    return NS_OK;
}

ns_status ns_make_set_of_flags(ns_context *context, const uint8_t *flags, int64_t count,
                               ns_set *set) {
    NS_TRY(ns_begin_set(context, count, set));
    set_job job = {.set = *set, .flags = flags};
    ns_for(context, ns_set_words(set), pack_flags, &job);
    ns_count_set(context, set);
    return NS_OK;
}

ns_status ns_make_set_of_blocks(ns_context *context, const int64_t *values, int64_t count,
                                ns_bounds bounds, int shift, ns_set *set) {
    set_job job = {.values = values, .origin = bounds.low, .shift = shift};
    if (count > 0) job.set.range = (int64_t)(ns_gap(bounds.low, bounds.high) >> shift) + 1;
    int64_t words = ns_set_words(&job.set);
    job.set.is_large = words > CACHED_GRAINS * context->grain;
    /* The parts' bitmaps may take a word for each value. */
    job.set.parts = (int)ns_min(ns_threads(context, count), 1 + count / ns_max(words, 1));
    NS_SCRATCH(context, job.set.words, words);
    NS_SCRATCH(context, job.set.later, (job.set.parts - 1) * words);
    ns_split(context, job.set.parts, count, mark_values, &job);
    *set = job.set;
    ns_count_set(context, set);
    return NS_OK;
}

ns_status ns_make_set(ns_context *context, const int64_t *values, int64_t count, ns_bounds bounds,
                      ns_set *set) {
    NS_TRY(ns_make_set_of_blocks(context, values, count, bounds, 0, set));
    if (count > 0) set->low = bounds.low;
    return NS_OK;
}

ns_status ns_make_set_of_distinct(ns_context *context, ns_ints values, ns_bounds bounds,
                                  ns_set *set) {
    NS_TRY(ns_make_set(context, values.data, values.count, bounds, set));
    if (set->members == values.count) return NS_OK;
    int64_t smallest = INT64_MAX;
    for (int64_t i = 0; i < values.count; i++) {
        uint64_t offset = ns_gap(set->low, values.data[i]);
        if (!ns_set_has(set, values.data[i])) smallest = ns_min(smallest, values.data[i]);
        set->words[offset / 64].bits &= ~((uint64_t)1 << (offset % 64));
    }
    return ns_fail_repeat(context, values.name, smallest);
}

NS_TASK(list_words, set_job) {
    for (int64_t w = begin; w < end; w++) {
        ns_word word = job->set.words[w];
        int64_t *out = job->members + word.before, first = job->set.low + w * 64;
        for (; word.bits; word.bits &= word.bits - 1) *out++ = first + __builtin_ctzll(word.bits);
    }
}

void ns_list_set(ns_context *context, const ns_set *set, int64_t *members) {
    set_job job = {.set = *set, .members = members};
    ns_share_groups(context, set->members, ns_set_words(set), list_words, &job);
}

void ns_free_set(ns_context *context, ns_set *set) {
    context->release(context, set->words);
    context->release(context, set->later);
}
