/* A set of integers as a bitmap with a running count, which ranks its members without a sort. */
#ifndef NS_CPU_RANK_BITMAP_H
#define NS_CPU_RANK_BITMAP_H

#include "cpu/primitives/scan.h"

/* Side by side, so that a rank costs one cache miss. */
typedef struct {
    uint64_t bits;
    int64_t before;
} ns_word;

typedef struct {
    ns_word *words;
    int64_t low, range, members;
    /* The values were split into `parts`. later[p * words + w] has those in parts after p. */
    int parts;
    uint64_t *later;
    bool is_large; /* The words outgrow the cache. */
} ns_set;

NS_INLINE int64_t ns_set_words(const ns_set *set) { return ns_ceil_div(set->range, 64); }

NS_INLINE uint64_t ns_words_have(const ns_word *words, uint64_t offset) {
    return (words[offset / 64].bits >> (offset % 64)) & 1;
}

NS_INLINE int64_t ns_words_rank(const ns_word *words, uint64_t offset) {
    ns_word word = words[offset / 64];
    return word.before + ns_popcount(word.bits & (((uint64_t)1 << (offset % 64)) - 1));
}

NS_INLINE bool ns_set_has(const ns_set *set, int64_t value) {
    uint64_t offset = ns_gap(set->low, value);
    return offset < (uint64_t)set->range && ns_words_have(set->words, offset);
}

/* How many members are below `value`, which is within the bounds of the members. */
NS_INLINE int64_t ns_set_rank(const ns_set *set, int64_t value) {
    return ns_words_rank(set->words, ns_gap(set->low, value));
}

/* A bit for each of the first 64 flags, or of all `count` if they are fewer. Each is 0 or 1. */
NS_INLINE uint64_t ns_pack_flags(const uint8_t *flags, int64_t count) {
    uint64_t eights[8] = {0}, bits = 0;
    if (count >= 64) {
        memcpy(eights, flags, 64);
    } else {
        memcpy(eights, flags, (size_t)count);
    }
    /* The product has the lowest bit of each byte in its top byte. */
    for (int i = 0; i < 8; i++) bits |= (eights[i] * 0x0102040810204080) >> 56 << (8 * i);
    return bits;
}

/* Takes two bits for each number within `bounds`, which must hold the values. */
ns_status ns_make_set(ns_context *context, const int64_t *values, int64_t count, ns_bounds bounds,
                      ns_set *set);

/* The same for values that must be distinct. The error names the smallest one that is not. */
ns_status ns_make_set_of_distinct(ns_context *context, ns_ints values, ns_bounds bounds,
                                  ns_set *set);

/* The set of (value - bounds.low) >> shift. */
ns_status ns_make_set_of_blocks(ns_context *context, const int64_t *values, int64_t count,
                                ns_bounds bounds, int shift, ns_set *set);

/* The positions of the flags that are 1. The others are 0. */
ns_status ns_make_set_of_flags(ns_context *context, const uint8_t *flags, int64_t count,
                               ns_set *set);

/* For a set in [0, range) whose caller writes the bits of every word between these two calls. */
ns_status ns_begin_set(ns_context *context, int64_t range, ns_set *set);
void ns_count_set(ns_context *context, ns_set *set);

/* Writes the members in ascending order. */
void ns_list_set(ns_context *context, const ns_set *set, int64_t *members);

void ns_free_set(ns_context *context, ns_set *set);

#endif
