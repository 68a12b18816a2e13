#include "cpu/primitives/tile_product.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define UNROLLED _Pragma("GCC unroll 6")

/* Defines name(product), which keeps 4 rows of two 16-byte vectors in registers. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared, not evaluated. */
#define PORTABLE_PRODUCT(name, real)                                                               \
    typedef real name##_vector __attribute__((vector_size(16), aligned(4), may_alias));            \
    BLOCK(name##_vectors, real, name##_vector, 2)                                                  \
    BLOCK(name##_column, real, real, 1)                                                            \
    static void name(const ns_product *p) {                                                        \
        int64_t j = 0, width = 32 / sizeof(real);                                                  \
        for (; j + width <= p->columns; j += width) BY_FOUR_ROWS(name##_vectors, p, j);            \
        for (; j < p->columns; j++) BY_FOUR_ROWS(name##_column, p, j);                             \
    }

#define BLOCK(name, real, unit, units)                                                             \
    NS_INLINE void name(const ns_product *p, int64_t i, int64_t j, int rows) {                     \
        const real *a = (const real *)p->a.data + i * p->a.row_step;                               \
        real *out = (real *)p->out + i * p->out_step + j;                                          \
        unit sums[4][units];                                                                       \
        EACH_SUM(units) sums[r][u] = p->adds ? ((unit *)(out + r * p->out_step))[u] : (unit){0};   \
        for (int64_t k = 0; k < p->depth; k++) {                                                   \
            const unit *b = (const unit *)((const real *)p->b + k * p->b_step + j);                \
            EACH_SUM(units) sums[r][u] += a[r * p->a.row_step + k * p->a.column_step] * b[u];      \
        }                                                                                          \
        EACH_SUM(units)((unit *)(out + r * p->out_step))[u] = sums[r][u];                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define EACH_SUM(units)                                                                            \
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int u = 0; u < (units); u++)

#define BY_FOUR_ROWS(block, p, j)                                                                  \
    do {                                                                                           \
        int64_t i = 0;                                                                             \
        for (; i + 4 <= (p)->rows; i += 4) block(p, i, j, 4);                                      \
        for (; i < (p)->rows; i++) block(p, i, j, 1);                                              \
    } while (0)

PORTABLE_PRODUCT(multiply_floats, float)
PORTABLE_PRODUCT(multiply_doubles, double)

#ifdef __x86_64__
/* Up to 6 rows of two vectors, which with the factors fill the 16 registers. With a mask, there is
 * one vector, of the lanes that it selects. */
NS_AVX2 NS_INLINE void block_avx2(const ns_product *p, int64_t i, int64_t j, int rows,
                                  const __m256i *mask) {
    int64_t row_step = p->a.row_step, column_step = p->a.column_step, out_step = p->out_step;
    const float *a = (const float *)p->a.data + i * row_step, *b = (const float *)p->b + j;
    float *out = (float *)p->out + i * out_step + j;
    int units = mask ? 1 : 2;
    __m256 sums[6][2] = {{{0}}};
    if (p->adds) {
        EACH_SUM(units) {
            const float *from = out + r * out_step + (int64_t)8 * u;
            sums[r][u] = mask ? _mm256_maskload_ps(from, *mask) : _mm256_loadu_ps(from);
        }
    }
    for (int64_t k = p->depth; k > 0; k--, a += column_step, b += p->b_step) {
        __m256 low = mask ? _mm256_maskload_ps(b, *mask) : _mm256_loadu_ps(b);
        __m256 high = mask ? low : _mm256_loadu_ps(b + 8);
        EACH_SUM(units) sums[r][u] += a[r * row_step] * (u ? high : low);
    }
    EACH_SUM(units) {
        float *to = out + r * out_step + (int64_t)8 * u;
        if (mask) {
            _mm256_maskstore_ps(to, *mask, sums[r][u]);
        } else {
            _mm256_storeu_ps(to, sums[r][u]);
        }
    }
}

/* A block of one or two rows waits for its own sums, so 7 rows are cut as 4 + 3, and 8 as 4 + 4. */
NS_AVX2 NS_INLINE void strip_avx2(const ns_product *p, int64_t j, const __m256i *mask) {
    int64_t i = 0;
    for (; i + 6 == p->rows || i + 9 <= p->rows; i += 6) block_avx2(p, i, j, 6, mask);
    for (; i + 4 <= p->rows; i += 4) block_avx2(p, i, j, 4, mask);
    if (i + 3 == p->rows) block_avx2(p, i, j, 3, mask);
    if (i + 2 == p->rows) block_avx2(p, i, j, 2, mask);
    if (i + 1 == p->rows) block_avx2(p, i, j, 1, mask);
}

NS_AVX2 static void multiply_floats_avx2(ns_product product) {
    int64_t j = 0;
    for (; j + 16 <= product.columns; j += 16) strip_avx2(&product, j, NULL);
    for (; j < product.columns; j += 8) {
        __m256i left = _mm256_set1_epi32((int)(product.columns - j));
        __m256i mask = _mm256_cmpgt_epi32(left, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        strip_avx2(&product, j, &mask);
    }
}
#endif

void ns_tile_product(__attribute__((unused)) bool avx2, ns_type type, ns_product product) {
#ifdef __x86_64__
    if (avx2 && type == NS_F32) {
        multiply_floats_avx2(product);
        return;
    }
#endif
    (type == NS_F32 ? multiply_floats : multiply_doubles)(&product);
}
