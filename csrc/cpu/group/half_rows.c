/* Where 8 does not divide the columns, the last 8 overlap those before them. */
#include "cpu/group/half_rows.h"

#ifdef __x86_64__
#include <immintrin.h>

#define WITH_F16C __attribute__((target("avx2,f16c")))

WITH_F16C NS_INLINE void add_eight(const uint16_t *halves, ns_type type, __m256d *sums) {
    __m128i bits = _mm_loadu_si128((const __m128i *)halves), zero = _mm_setzero_si128();
    __m128 low, high;
    if (type == NS_F16) {
        __m256 floats = _mm256_cvtph_ps(bits);
        low = _mm256_castps256_ps128(floats);
        high = _mm256_extractf128_ps(floats, 1);
    } else {
        low = _mm_castsi128_ps(_mm_unpacklo_epi16(zero, bits));
        high = _mm_castsi128_ps(_mm_unpackhi_epi16(zero, bits));
    }
    sums[0] += _mm256_cvtps_pd(low);
    sums[1] += _mm256_cvtps_pd(high);
}

WITH_F16C NS_INLINE void sum_rows(const uint16_t *src, ns_type type, int64_t columns,
                                  const int64_t *rows, int64_t count, double *sums) {
    for (int64_t c = 0; c < columns; c += 16) {
        int64_t first = ns_min(c, columns - 8), second = ns_min(c + 8, columns - 8);
        __m256d own[4] = {{0}};
        for (int64_t j = 0; j < count; j++) {
            add_eight(src + rows[j] * columns + first, type, own);
            add_eight(src + rows[j] * columns + second, type, own + 2);
        }
        _mm256_storeu_pd(sums + first, own[0]);
        _mm256_storeu_pd(sums + first + 4, own[1]);
        _mm256_storeu_pd(sums + second, own[2]);
        _mm256_storeu_pd(sums + second + 4, own[3]);
    }
}

WITH_F16C void ns_sum_half_rows(const ns_matrix *src, const int64_t *rows, int64_t count,
                                double *sums) {
    if (src->type == NS_F16) {
        sum_rows(src->data, NS_F16, src->columns, rows, count, sums);
    } else {
        sum_rows(src->data, NS_BF16, src->columns, rows, count, sums);
    }
}

/* Keeps 12 bits of the fraction, and sets the last if any that follow are set. Float32 holds that
 * exactly, and it rounds to the same half value as the double does. */
WITH_F16C NS_INLINE __m128 round_to_odd(const double *values) {
    __m256i bits = _mm256_castpd_si256(_mm256_loadu_pd(values));
    __m256i dropped = _mm256_set1_epi64x(((int64_t)1 << 40) - 1);
    bits |= _mm256_add_epi64(bits & dropped, dropped);
    return _mm256_cvtpd_ps(_mm256_castsi256_pd(bits & ~dropped));
}

WITH_F16C NS_INLINE __m128i round_to_bfloat16(__m256 floats) {
    __m256i bits = _mm256_castps_si256(floats);
    __m256i is_odd = _mm256_srli_epi32(bits, 16) & _mm256_set1_epi32(1);
    bits = _mm256_add_epi32(bits, _mm256_add_epi32(is_odd, _mm256_set1_epi32(0x7fff)));
    bits = _mm256_srli_epi32(bits, 16);
    return _mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1));
}

WITH_F16C void ns_store_half_row(uint16_t *out, ns_type type, const double *values,
                                 int64_t columns) {
    const __m256 nan = _mm256_set1_ps(ns_float_of(0x7fc00000));
    for (int64_t c = 0; c < columns; c += 8) {
        int64_t at = ns_min(c, columns - 8);
        __m256 floats = _mm256_set_m128(round_to_odd(values + at + 4), round_to_odd(values + at));
        floats = _mm256_blendv_ps(floats, nan, _mm256_cmp_ps(floats, floats, _CMP_UNORD_Q));
        __m128i halves = type == NS_F16 ? _mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT)
                                        : round_to_bfloat16(floats);
        _mm_storeu_si128((__m128i *)(out + at), halves);
    }
}
#endif
