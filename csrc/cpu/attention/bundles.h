/* Arithmetic on bundles of eight lanes of the type `real`. Vectors go by pointer, as the builds
 * with and without AVX2 pass them differently. */
#ifndef NS_CPU_ATTENTION_BUNDLES_H
#define NS_CPU_ATTENTION_BUNDLES_H

#include "common/attention.h"
#include "cpu/primitives/runtime.h"

#define REAL_TYPE (sizeof(real) == sizeof(float) ? NS_F32 : NS_F64)
#define UNROLLED _Pragma("GCC unroll 8")
/* GCC vectorises a short loop better than its unrolled statements. */
#define KEPT_AS_LOOP _Pragma("GCC unroll 1")

typedef real bundle
    __attribute__((vector_size(NS_BUNDLE * sizeof(real)), aligned(sizeof(real)), may_alias));

NS_INLINE void clear(void *values, int64_t count) {
    memset(values, 0, (size_t)count * sizeof(real));
}

/* Processors disagree on the bits of a NaN that they compute. */
NS_INLINE real with_one_nan(real value) { return value == value ? value : (real)NAN; }

NS_INLINE void raise_to(bundle *greatest, const bundle *values) {
    __auto_type is_above = *values > *greatest;
    typedef __typeof__(is_above) mask;
    *greatest = (bundle)((is_above & (mask)*values) | (~is_above & (mask)*greatest));
}

/* Gives each lane the sum of the lanes of its head. */
NS_INLINE void sum_in_heads(bundle *sums, int64_t split) {
    if (split == 1) return;
    bundle x = *sums;
    x += (bundle){x[1], x[0], x[3], x[2], x[5], x[4], x[7], x[6]};
    if (split > 2) x += (bundle){x[2], x[3], x[0], x[1], x[6], x[7], x[4], x[5]};
    if (split > 4) x += (bundle){x[4], x[5], x[6], x[7], x[0], x[1], x[2], x[3]};
    *sums = x;
}

NS_INLINE void exponentiate(bundle *bundles, int64_t count) {
    real *values = (real *)bundles;
    for (int64_t i = 0; i < count * NS_BUNDLE; i++) values[i] = FOR_REAL(ns_decay)(values[i]);
}

/* A matrix of bundles, whose element (i, j) is data[i * row_step + j * column_step]. */
typedef struct {
    bundle *data;
    int64_t row_step, column_step;
} bundle_matrix;

/* Eight products at once, one in each lane. Otherwise it is like ns_product. */
typedef struct {
    int64_t rows, columns, depth;
    bundle_matrix a, b, out;
    bool adds;
} lane_product;

NS_INLINE bundle *cell(bundle_matrix matrix, int64_t row, int64_t column) {
    return matrix.data + row * matrix.row_step + column * matrix.column_step;
}

NS_INLINE void multiply_block(const lane_product *p, int64_t i, int64_t j, int rows, int columns) {
#define EACH_SUM UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int c = 0; c < columns; c++)
    bundle sums[2][4];
    EACH_SUM sums[r][c] = p->adds ? *cell(p->out, i + r, j + c) : (bundle){0};
    for (int64_t k = 0; k < p->depth; k++) {
        EACH_SUM sums[r][c] += *cell(p->a, i + r, k) * *cell(p->b, k, j + c);
    }
    EACH_SUM(*cell(p->out, i + r, j + c)) = sums[r][c];
#undef EACH_SUM
}

NS_INLINE void multiply_rows(const lane_product *p, int64_t i, int rows) {
    int64_t j = 0;
    for (; j + 4 <= p->columns; j += 4) multiply_block(p, i, j, rows, 4);
    for (; j < p->columns; j++) multiply_block(p, i, j, rows, 1);
}

NS_STEP(multiply_lanes, const lane_product) {
    lane_product product = *job;
    int64_t i = 0;
    for (; i + 2 <= product.rows; i += 2) multiply_rows(&product, i, 2);
    if (i < product.rows) multiply_rows(&product, i, 1);
}

#endif
