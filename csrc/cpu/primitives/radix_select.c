#include "cpu/primitives/radix_select.h"

#include "cpu/primitives/radix_buckets.h"

enum { FIRST_BITS = 11, NARROWING_BITS = 8 };

ns_cutoff ns_find_cutoff(const uint64_t *keys, int64_t count, int64_t k, uint64_t *spare) {
    for (;;) {
        uint64_t low = UINT64_MAX, high = 0;
        for (int64_t i = 0; i < count; i++) {
            low = keys[i] < low ? keys[i] : low;
            high = keys[i] > high ? keys[i] : high;
        }
        if (low == high) return (ns_cutoff){low, k};
        ns_digit by = ns_leading_digit(low, high, NARROWING_BITS);
        int64_t sizes[1 << NARROWING_BITS] = {0}, bucket = 0, kept = 0;
        for (int64_t i = 0; i < count; i++) sizes[ns_bucket_of(by, keys[i])]++;
        while (sizes[bucket] < k) k -= sizes[bucket++];
        for (int64_t i = 0; i < count; i++) {
            uint64_t key = keys[i];
            spare[kept] = key;
            kept += ns_bucket_of(by, key) == bucket;
        }
        keys = spare;
        count = kept;
    }
}

/* Threads count the keys of each bucket. Only those in the bucket of the cutoff are then compared.
 */
typedef struct {
    const uint64_t *keys;
    ns_digit by;
    int64_t *sizes; /* [parts][buckets]. The last bucket is for the keys that cannot win. */
    int64_t bucket;
    uint64_t *contenders;
    int64_t *positions;
    struct {
        int64_t first_contender, first_winner;
        ns_cutoff cutoff;
    } parts[NS_MAX_PARTS + 1];
} smallest_job;

NS_INLINE int64_t *sizes_of(const smallest_job *job, int part) {
    return job->sizes + part * job->by.buckets;
}

NS_TASK(collect_contenders, smallest_job) {
    ns_digit by = job->by;
    const uint64_t *keys = job->keys;
    uint64_t *next = job->contenders + job->parts[part].first_contender;
    for (int64_t i = begin, bucket = job->bucket; i < end; i++) {
        if (ns_bucket_of(by, keys[i]) == bucket) *next++ = keys[i];
    }
}

NS_TASK(list_winners, smallest_job) {
    ns_cutoff cutoff = job->parts[part].cutoff;
    int64_t *next = job->positions + job->parts[part].first_winner;
    for (int64_t first = begin; first < end; first += 64) {
        const uint64_t *keys = job->keys + first;
        uint64_t below = 0, equal = 0;
        for (int64_t i = 0; i < ns_min(64, end - first); i++) {
            below |= (uint64_t)(keys[i] < cutoff.key) << i;
            equal |= (uint64_t)(keys[i] == cutoff.key) << i;
        }
        for (; equal && cutoff.ties > 0; equal &= equal - 1, cutoff.ties--) below |= equal & -equal;
        for (; below; below &= below - 1) *next++ = first + __builtin_ctzll(below);
    }
}

ns_status ns_list_smallest(ns_context *context, const uint64_t *keys, int64_t count, uint64_t low,
                           uint64_t high, int64_t k, int64_t *positions) {
    int parts = ns_parts(context, count);
    int bits = (int)ns_min(ns_max(ns_bit_width((uint64_t)(count / parts)) - 3, 1), FIRST_BITS);
    smallest_job job = {
        .keys = keys, .by = ns_leading_digit(low, high, bits), .positions = positions};
    job.by.buckets++;
    NS_TRY(ns_count_buckets(context, keys, count, job.by, &job.sizes));

    int64_t sure[NS_MAX_PARTS] = {0}, contenders;
    for (;; job.bucket++) {
        contenders = 0;
        for (int part = 0; part < parts; part++) {
            contenders += sizes_of(&job, part)[job.bucket];
            job.parts[part + 1].first_contender = contenders;
        }
        if (contenders >= k) break;
        k -= contenders;
        for (int part = 0; part < parts; part++) sure[part] += sizes_of(&job, part)[job.bucket];
    }
    NS_SCRATCH(context, job.contenders, 2 * contenders);
    ns_split(context, parts, count, collect_contenders, &job);

    ns_cutoff cutoff = ns_find_cutoff(job.contenders, contenders, k, job.contenders + contenders);
    for (int64_t part = 0, i = 0; part < parts; part++) {
        job.parts[part].cutoff = cutoff;
        int64_t winners = sure[part];
        for (; i < job.parts[part + 1].first_contender; i++) {
            winners += ns_makes_cutoff(&cutoff, job.contenders[i]);
        }
        job.parts[part + 1].first_winner = job.parts[part].first_winner + winners;
    }
    ns_split(context, parts, count, list_winners, &job);
    return NS_OK;
}
