#include "cpu/primitives/radix_buckets.h"

enum { SAMPLE_BITS = 11 };

typedef struct {
    const uint64_t *keys;
    ns_digit by;
    int64_t *sizes;
} count_job;

NS_TASK(count_buckets, count_job) {
    ns_digit by = job->by;
    const uint64_t *keys = job->keys, last = (uint64_t)by.buckets - 1;
    int64_t *sizes = job->sizes + part * by.buckets;
    memset(sizes, 0, (size_t)by.buckets * sizeof *sizes);
    for (int64_t i = begin; i < end; i += 4) {
        /* Loaded before any store, so that no load waits for a store's address. */
        uint64_t buckets[4];
        ns_read_ahead(keys + i, 1);
        for (int j = 0; j < 4; j++) buckets[j] = ns_bucket_of(by, keys[ns_min(i + j, end - 1)]);
        for (int j = 0; j < 4; j++) sizes[buckets[j] < last ? buckets[j] : last] += i + j < end;
    }
}

ns_status ns_count_buckets(ns_context *context, const uint64_t *keys, int64_t count, ns_digit by,
                           int64_t **sizes) {
    count_job job = {.keys = keys, .by = by};
    NS_SCRATCH(context, job.sizes, ns_parts(context, count) * by.buckets);
    ns_for(context, count, count_buckets, &job);
    *sizes = job.sizes;
    return NS_OK;
}

ns_status ns_place_buckets(ns_context *context, const int64_t *keys, int64_t count, ns_digit by,
                           int64_t **next) {
    int parts = ns_parts(context, count);
    NS_TRY(ns_count_buckets(context, (const uint64_t *)keys, count, by, next));
    for (int64_t b = 0, sum = 0; b < by.buckets; b++) {
        for (int part = 0; part < parts; part++) {
            int64_t *start = &(*next)[part * by.buckets + b], size = *start;
            *start = sum;
            sum += size;
        }
    }
    return NS_OK;
}

bool ns_is_scattered(const int64_t *values, int64_t count, int64_t low, int64_t high) {
    if (count < 4) return false;
    int64_t window = ns_min(count / 4, 1 << SAMPLE_BITS), touched = 0;
    ns_digit by =
        ns_leading_digit((uint64_t)low, (uint64_t)high, ns_bit_width((uint64_t)window) - 1);
    for (int64_t quarter = 1; quarter < 4; quarter++) {
        uint8_t seen[1 << SAMPLE_BITS] = {0};
        const int64_t *sample = values + count / 4 * quarter;
        for (int64_t i = 0; i < window; i++) seen[ns_bucket_of(by, (uint64_t)sample[i])] = 1;
        for (int64_t b = 0; b < by.buckets; b++) touched += seen[b];
    }
    /* A shuffle touches two thirds of the buckets or more. */
    return touched / 3 > by.buckets / 4;
}
