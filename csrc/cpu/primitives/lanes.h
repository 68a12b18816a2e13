/* Eight 32-bit values at once. C's vector types have the arithmetic; what they lack is here, with
 * AVX2 and in plain loops. Vectors go by pointer, as the two builds pass them differently. */
#ifndef NS_CPU_LANES_H
#define NS_CPU_LANES_H

#include "cpu/primitives/runtime.h"

enum { NS_LANES = 8 };

typedef float ns_floats __attribute__((vector_size(32), aligned(4), may_alias));
typedef int32_t ns_words __attribute__((vector_size(32), aligned(4), may_alias));

#ifdef __x86_64__
#include <immintrin.h>

/* For each mask, the lanes whose bits are set, as hexadecimal digits from the lowest. */
extern const uint32_t ns_lanes_of_mask[1 << NS_LANES];

NS_AVX2 static inline uint32_t ns_lanes_at_most_avx2(const ns_floats *values, float limit) {
    return (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(*values, _mm256_set1_ps(limit), _CMP_LE_OQ));
}

NS_AVX2 static inline void ns_keep_lanes_avx2(uint32_t mask, const void *values, void *out) {
    __m256i digits = _mm256_set1_epi32((int)ns_lanes_of_mask[mask]);
    __m256i lanes = _mm256_srlv_epi32(digits, _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    *(ns_floats *)out = _mm256_permutevar8x32_ps(*(const ns_floats *)values, lanes);
}
#endif

/* Returns a bit for each lane whose value is at most `limit`. */
NS_INLINE uint32_t ns_lanes_at_most(__attribute__((unused)) bool with_avx2, const ns_floats *values,
                                    float limit) {
#ifdef __x86_64__
    if (with_avx2) return ns_lanes_at_most_avx2(values, limit);
#endif
    uint32_t mask = 0;
    for (int i = 0; i < NS_LANES; i++) mask |= (uint32_t)((*values)[i] <= limit) << i;
    return mask;
}

/* Packs the lanes that `mask` selects at the start of `out`, and leaves junk in the rest of its
 * eight. `out` may be `values`. */
NS_INLINE void ns_keep_lanes(__attribute__((unused)) bool with_avx2, uint32_t mask,
                             const void *values, void *out) {
#ifdef __x86_64__
    if (with_avx2) {
        ns_keep_lanes_avx2(mask, values, out);
        return;
    }
#endif
    for (char *next = out; mask; mask &= mask - 1, next += 4) {
        memmove(next, (const char *)values + (size_t)4 * __builtin_ctz(mask), 4);
    }
}

/* ns_keep_lanes for the eight numbers from `first` up. */
NS_INLINE void ns_keep_numbers(bool with_avx2, uint32_t mask, int64_t first, int32_t *out) {
    ns_words numbers = (ns_words){0, 1, 2, 3, 4, 5, 6, 7} + (int32_t)first;
    ns_keep_lanes(with_avx2, mask, &numbers, out);
}

/* Stores in `ranks` how many of the `count` words are below each. For a few dozen, comparing all
 * pairs without a branch beats any sort. Both arrays need room for one more vector, which is
 * overwritten. */
NS_INLINE void ns_rank_lanes(void *words, int64_t count, int32_t *ranks) {
    typedef int32_t word __attribute__((may_alias));
    word *values = words;
    *(ns_words *)(values + count) = (ns_words){0} + INT32_MAX;
    for (int64_t first = 0; first < count; first += NS_LANES) {
        ns_words own = *(const ns_words *)(values + first), even = {0}, odd = {0};
        for (const word *others = values; others < values + count; others += NS_LANES) {
            for (int i = 0; i < NS_LANES; i += 2) {
                even -= own > others[i];
                odd -= own > others[i + 1];
            }
        }
        *(ns_words *)(ranks + first) = even + odd;
    }
}

#endif
