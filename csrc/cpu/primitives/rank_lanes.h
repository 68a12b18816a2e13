/* Ranking many values in a set, four at a time where there is AVX2. */
#ifndef NS_CPU_RANK_LANES_H
#define NS_CPU_RANK_LANES_H

#include "cpu/primitives/rank_bitmap.h"

#ifdef __x86_64__
#include <immintrin.h>

/* AVX2 has no count of bits, so it looks up that of each half of a byte. */
NS_AVX2 static inline __m256i ns_popcounts_avx2(__m256i bits) {
    __m256i table =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    __m256i half = _mm256_set1_epi8(15);
    __m256i low = _mm256_shuffle_epi8(table, bits & half);
    __m256i high = _mm256_shuffle_epi8(table, _mm256_srli_epi64(bits, 4) & half);
    return _mm256_sad_epu8(_mm256_add_epi8(low, high), _mm256_setzero_si256());
}

/* Returns how many values it took, which is a multiple of four. */
NS_AVX2 static inline int64_t ns_rank_values_avx2(const ns_word *words, int64_t low, int shift,
                                                  const int64_t *values, int64_t count,
                                                  int64_t *out) {
    typedef uint64_t lanes __attribute__((vector_size(32), aligned(8), may_alias));
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        ns_read_ahead(values + i, 1);
        __m128i own[4];
        for (int lane = 0; lane < 4; lane++) {
            const ns_word *word = words + (ns_gap(low, values[i + lane]) >> (shift + 6));
            own[lane] = _mm_loadu_si128((const __m128i *)word);
        }
        __m256i even = _mm256_set_m128i(own[2], own[0]), odd = _mm256_set_m128i(own[3], own[1]);
        lanes offsets = *(const lanes *)(values + i) - (uint64_t)low, blocks = offsets >> shift;
        __m256i from_own = _mm256_sllv_epi64(_mm256_set1_epi8(-1), (__m256i)(blocks & 63));
        __m256i below = _mm256_unpacklo_epi64(even, odd) & ~from_own;
        lanes ranks = (lanes)(_mm256_unpackhi_epi64(even, odd) + ns_popcounts_avx2(below));
        *(lanes *)(out + i) = offsets - ((blocks - ranks) << shift);
    }
    return i;
}
#endif

/* The words have a bit for each block of 2^shift values from `low` up. Stores each value's place
 * among all that the set's blocks can hold, which with a shift of 0 is its rank. `out` may be
 * `values`. */
NS_INLINE void ns_rank_values(__attribute__((unused)) bool with_avx2, const ns_word *words,
                              int64_t low, int shift, const int64_t *values, int64_t count,
                              int64_t *out) {
    int64_t i = 0;
#ifdef __x86_64__
    if (with_avx2) i = ns_rank_values_avx2(words, low, shift, values, count, out);
#endif
    for (; i < count; i++) {
        ns_read_ahead(values + i, 1);
        uint64_t offset = ns_gap(low, values[i]), block = offset >> shift;
        out[i] = (int64_t)(offset - ((block - (uint64_t)ns_words_rank(words, block)) << shift));
    }
}

#endif
