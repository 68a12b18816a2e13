/* A cell's position along a space-filling curve. Trained models depend on these exact codes. */
#ifndef NS_COMMON_CURVES_H
#define NS_COMMON_CURVES_H

#include "common/errors.h"

NS_INLINE bool ns_is_hilbert(ns_curve curve) { return curve >= NS_HILBERT; }

NS_INLINE bool ns_swaps_axes(ns_curve curve) {
    return curve == NS_Z_SWAPPED || curve == NS_HILBERT_SWAPPED;
}

/* Batch items must be below this, for a code to fit int64. */
NS_INLINE int64_t ns_batch_limit(int depth) { return (int64_t)1 << (63 - 3 * depth); }

/* If `axis` has the bit `level`, inverts the lower bits of x. If not, exchanges them with its
 * own. */
NS_INLINE void ns_reflect_or_exchange(uint16_t *x, uint16_t *axis, uint16_t level) {
    uint16_t lower = (uint16_t)(level - 1), is_set = *axis & level ? UINT16_MAX : 0;
    uint16_t exchanged = (uint16_t)((*x ^ *axis) & lower & ~is_set);
    *axis ^= exchanged;
    *x ^= (uint16_t)((lower & is_set) | exchanged);
}

/* One round of the transposition in J. Skilling, "Programming the Hilbert curve" (2004). `level`
 * has one bit set, and the rounds run from the cube's highest bit down to bit 1. */
NS_INLINE void ns_hilbert_round(uint16_t *x, uint16_t *y, uint16_t *z, uint16_t level) {
    *x ^= *x & level ? (uint16_t)(level - 1) : (uint16_t)0;
    ns_reflect_or_exchange(x, y, level);
    ns_reflect_or_exchange(x, z, level);
}

/* Moves bit i of 8 to bit 3 * i. */
NS_INLINE uint32_t ns_spread_byte(uint32_t bits) {
    bits = (bits | bits << 8) & 0x00f00fU;
    bits = (bits | bits << 4) & 0x0c30c3U;
    return (bits | bits << 2) & 0x249249U;
}

NS_INLINE uint32_t ns_interleave_bytes(uint32_t x, uint32_t y, uint32_t z) {
    return ns_spread_byte(x) << 2 | ns_spread_byte(y) << 1 | ns_spread_byte(z);
}

/* Interleaves the bits, with x highest in each triple. For the Hilbert curve the axes have been
 * transposed, and that gives a Gray code, which is then undone. */
NS_INLINE uint64_t ns_curve_code(uint32_t x, uint32_t y, uint32_t z, bool is_hilbert) {
    uint64_t code = (uint64_t)ns_interleave_bytes(x >> 8, y >> 8, z >> 8) << 24 |
                    ns_interleave_bytes(x & 255, y & 255, z & 255);
    for (int shift = 1; is_hilbert && shift < 64; shift *= 2) code ^= code >> shift;
    return code;
}

/* `at` is a flat position in the cells. */
static inline ns_status ns_fail_cell(ns_context *context, int64_t at, int64_t value, int depth) {
    return NS_FAIL(context, NS_BAD_VALUE,
                   "cells must be in [0, %d) for a depth of %d, but row %" PRId64 " holds %" PRId64,
                   1 << depth, depth, at / 3, value);
}

#endif
