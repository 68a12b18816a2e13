/* The product of small matrices that lie in the cache, for kernels that work on tiles of rows. */
#ifndef NS_CPU_TILE_PRODUCT_H
#define NS_CPU_TILE_PRODUCT_H

#include "cpu/primitives/runtime.h"

/* A matrix whose element (i, j) is data[i * row_step + j * column_step]. To transpose it, swap the
 * steps. */
typedef struct {
    const void *data;
    int64_t row_step, column_step;
} ns_factor;

/* out = a b, for a: [rows, depth] and b: [depth, columns], of any sizes. The rows of b and of out
 * are contiguous, and b_step and out_step elements apart.
 *
 * Each sum starts from 0, or from what `out` holds if `adds`. It then takes the rounded products
 * one by one, in ascending order. So cutting any of the three sizes into tiles changes no bit. */
typedef struct {
    int64_t rows, columns, depth;
    ns_factor a;
    const void *b;
    int64_t b_step;
    void *out;
    int64_t out_step;
    bool adds;
} ns_product;

/* `type` is NS_F32 or NS_F64. It runs on the calling thread, and is fastest for NS_F32 with columns
 * in multiples of 16. */
void ns_tile_product(bool avx2, ns_type type, ns_product product);

#endif
