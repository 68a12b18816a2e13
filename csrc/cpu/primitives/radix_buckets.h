/* Cutting a range of keys into buckets by their leading bits. */
#ifndef NS_CPU_RADIX_BUCKETS_H
#define NS_CPU_RADIX_BUCKETS_H

#include "cpu/primitives/runtime.h"

typedef struct {
    uint64_t low;
    int shift;
    int64_t buckets;
} ns_digit;

/* The highest `bits` bits in which keys from low to high can differ. */
NS_INLINE ns_digit ns_leading_digit(uint64_t low, uint64_t high, int bits) {
    int shift = (int)ns_max(ns_bit_width(high - low) - bits, 0);
    return (ns_digit){low, shift, (int64_t)((high - low) >> shift) + 1};
}

NS_INLINE int64_t ns_bucket_of(ns_digit by, uint64_t key) {
    return (int64_t)((key - by.low) >> by.shift);
}

/* Gives each key its bucket's next slot, and advances that. Four keys are loaded before any store,
 * so that no load waits for a store's address. */
NS_INLINE void ns_claim_buckets(ns_digit by, const int64_t *keys, int64_t count, int64_t *next,
                                int64_t *slots) {
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        int64_t a = ns_bucket_of(by, (uint64_t)keys[i]),
                b = ns_bucket_of(by, (uint64_t)keys[i + 1]);
        int64_t c = ns_bucket_of(by, (uint64_t)keys[i + 2]),
                d = ns_bucket_of(by, (uint64_t)keys[i + 3]);
        slots[i] = next[a]++;
        slots[i + 1] = next[b]++;
        slots[i + 2] = next[c]++;
        slots[i + 3] = next[d]++;
    }
    for (; i < count; i++) slots[i] = next[ns_bucket_of(by, (uint64_t)keys[i])]++;
}

/* How many keys each part of ns_for has in each bucket, as [parts][buckets] in new scratch. The
 * last bucket also takes the keys beyond it. */
ns_status ns_count_buckets(ns_context *context, const uint64_t *keys, int64_t count, ns_digit by,
                           int64_t **sizes);

/* For a stable sort into buckets under ns_for: where each part's keys of each bucket begin, as
 * [parts][buckets] in new scratch. */
ns_status ns_place_buckets(ns_context *context, const int64_t *keys, int64_t count, ns_digit by,
                           int64_t **next);

/* Judges from a sample whether neighbouring values are spread all over their range [low, high]. */
bool ns_is_scattered(const int64_t *values, int64_t count, int64_t low, int64_t high);

#endif
