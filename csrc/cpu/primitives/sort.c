#include "cpu/primitives/sort.h"

#include "cpu/primitives/radix_buckets.h"

enum {
    BLOCK = 256,
    SHORT_RUN = 24,
    ROOM_PAIRS = 1 << 16,
    CACHED_BITS = 13, /* The bits of a digit, for a run that is in cache. */
    STREAM_BITS = 10, /* The bits of a digit, where each bucket is a stream of writes to memory. */
    IN_PLACE_BITS = 8,
};

static void insertion_sort(ns_pair *pairs, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        if (pairs[i - 1].key <= pairs[i].key) continue;
        ns_pair moving = pairs[i];
        int64_t j = i;
        for (; j > 0 && pairs[j - 1].key > moving.key; j--) pairs[j] = pairs[j - 1];
        pairs[j] = moving;
    }
}

/* Returns the size of the largest bucket. Not inlined, to keep its table out of the recursion. */
__attribute__((noinline)) static int64_t partition_through(ns_pair *pairs, int64_t count,
                                                           ns_digit by, ns_pair *room) {
    uint32_t next[1 << CACHED_BITS], sum = 0, largest = 0;
    memset(next, 0, (size_t)by.buckets * sizeof *next);
    for (int64_t i = 0; i < count; i++) next[ns_bucket_of(by, pairs[i].key)]++;
    for (int64_t b = 0; b < by.buckets; b++) {
        uint32_t size = next[b];
        next[b] = sum;
        sum += size;
        largest = size > largest ? size : largest;
    }
    for (int64_t i = 0; i < count; i++) room[next[ns_bucket_of(by, pairs[i].key)]++] = pairs[i];
    memcpy(pairs, room, (size_t)count * sizeof *pairs);
    return largest;
}

/* Each swap puts one pair in its bucket, and does not wait for the pair that it displaced. */
__attribute__((noinline)) static void partition_in_place(ns_pair *pairs, int64_t count,
                                                         ns_digit by) {
    int64_t next[1 << IN_PLACE_BITS] = {0}, stop[1 << IN_PLACE_BITS];
    for (int64_t i = 0; i < count; i++) next[ns_bucket_of(by, pairs[i].key)]++;
    ns_prefix_sum_serial(next, by.buckets);
    for (int64_t b = 0; b < by.buckets; b++) stop[b] = b + 1 < by.buckets ? next[b + 1] : count;
    for (int64_t left = count; left > 0;) {
        for (int64_t b = 0; b < by.buckets; b++) {
            for (int64_t i = next[b]; i < stop[b]; i++, left--) {
                ns_pair moving = pairs[i], *home = &pairs[next[ns_bucket_of(by, moving.key)]++];
                pairs[i] = *home;
                *home = moving;
            }
        }
    }
}

void ns_sort_pairs(ns_pair *pairs, int64_t count, ns_sort_room room, int part) {
    if (count <= SHORT_RUN) {
        insertion_sort(pairs, count);
        return;
    }
    uint64_t low = UINT64_MAX, high = 0;
    for (int64_t i = 0; i < count; i++) {
        low = pairs[i].key < low ? pairs[i].key : low;
        high = pairs[i].key > high ? pairs[i].key : high;
    }
    if (low == high) return;

    ns_digit by;
    int64_t largest = count;
    if (count <= room.each) {
        by = ns_leading_digit(low, high,
                              (int)ns_min(ns_bit_width((uint64_t)count) + 1, CACHED_BITS));
        largest = partition_through(pairs, count, by, room.pairs + part * room.each);
    } else {
        by = ns_leading_digit(low, high, IN_PLACE_BITS);
        partition_in_place(pairs, count, by);
    }
    if (by.shift == 0) return;
    if (largest <= SHORT_RUN) {
        insertion_sort(pairs, count);
        return;
    }
    for (int64_t begin = 0, end = 0; begin < count; begin = end) {
        int64_t bucket = ns_bucket_of(by, pairs[begin].key);
        while (end < count && ns_bucket_of(by, pairs[end].key) == bucket) end++;
        if (end - begin > 1) ns_sort_pairs(pairs + begin, end - begin, room, part);
    }
}

ns_status ns_make_sort_room(ns_context *context, int64_t count, ns_sort_room *room) {
    int threads = ns_threads(context, count);
    room->each = ns_min(count / threads / 4, ROOM_PAIRS);
    NS_SCRATCH(context, room->pairs, threads * room->each);
    return NS_OK;
}

typedef struct {
    const int64_t *keys;
    ns_digit by;
    int64_t *next; /* [parts][buckets] */
    const int64_t *stops;
    ns_pair *pairs;
    ns_sort_room room;
} sort_job;

NS_TASK(fill_buckets, sort_job) {
    ns_digit by = job->by;
    int64_t *next = job->next + part * by.buckets, slots[BLOCK];
    ns_pair *pairs = job->pairs;
    for (int64_t first = begin; first < end; first += BLOCK) {
        const int64_t *keys = job->keys + first;
        int64_t count = ns_min(BLOCK, end - first);
        ns_claim_buckets(by, keys, count, next, slots);
        for (int64_t j = 0; j < count; j++) {
            __builtin_prefetch((char *)&pairs[slots[j]] + 64, 1);
            pairs[slots[j]] = (ns_pair){(uint64_t)keys[j] - by.low, first + j};
        }
    }
}

NS_TASK(sort_buckets, sort_job) {
    for (int64_t b = begin; b < end; b++) {
        int64_t start = b ? job->stops[b - 1] : 0;
        ns_sort_pairs(job->pairs + start, job->stops[b] - start, job->room, part);
    }
}

ns_status ns_sort_keys(ns_context *context, const int64_t *keys, int64_t count, ns_bounds bounds,
                       ns_pair **sorted) {
    int parts = ns_parts(context, count);
    int bits = (int)ns_min(ns_max(ns_bit_width((uint64_t)count) - 4, 1), STREAM_BITS);
    sort_job job = {.keys = keys};
    job.by = ns_leading_digit((uint64_t)bounds.low, (uint64_t)bounds.high, bits);
    NS_SCRATCH(context, job.pairs, count);
    NS_TRY(ns_make_sort_room(context, count, &job.room));

    NS_TRY(ns_place_buckets(context, keys, count, job.by, &job.next));
    ns_split(context, parts, count, fill_buckets, &job);
    job.stops = job.next + (parts - 1) * job.by.buckets;
    if (job.by.shift > 0)
        ns_share(context, ns_threads(context, count), job.by.buckets, 1, sort_buckets, &job);

    context->release(context, job.next);
    context->release(context, job.room.pairs);
    *sorted = job.pairs;
    return NS_OK;
}
