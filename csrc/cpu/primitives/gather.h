/* Copying chosen rows and segments. */
#ifndef NS_CPU_GATHER_H
#define NS_CPU_GATHER_H

#include "cpu/primitives/runtime.h"

/* Copies a row as two pieces of a constant size, which may overlap, so that no call is made. */
NS_INLINE void ns_copy_row(char *out, const char *row, int64_t row_bytes, int64_t piece) {
    memcpy(out, row, (size_t)piece);
    if (row_bytes != piece) memcpy(out + row_bytes - piece, row + row_bytes - piece, (size_t)piece);
}

/* Runs the statement with `piece` declared as the constant that suits such rows. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared, not evaluated. */
#define NS_WITH_PIECE(piece, bytes, statement)                                                     \
    {                                                                                              \
        const int64_t piece = bytes;                                                               \
        statement;                                                                                 \
        break;                                                                                     \
    }
#define NS_IN_PIECES(row_bytes, piece, statement)                                                  \
    switch (ns_bit_width((uint64_t)(row_bytes))) {                                                 \
    case 0: break;                                                                                 \
    case 1: NS_WITH_PIECE(piece, 1, statement)                                                     \
    case 2: NS_WITH_PIECE(piece, 2, statement)                                                     \
    case 3: NS_WITH_PIECE(piece, 4, statement)                                                     \
    case 4: NS_WITH_PIECE(piece, 8, statement)                                                     \
    case 5: NS_WITH_PIECE(piece, 16, statement)                                                    \
    case 6: NS_WITH_PIECE(piece, 32, statement)                                                    \
    case 7: NS_WITH_PIECE(piece, 64, statement)                                                    \
    default: NS_WITH_PIECE(piece, row_bytes, statement)                                            \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* On the calling thread, with indices that are known to be valid. */
void ns_copy_rows(void *out, const void *src, int64_t row_bytes, int64_t stride, const int64_t *idx,
                  int64_t count);

NS_INLINE bool ns_is_segment(const int64_t *ends, int64_t values) {
    return ends[0] >= 0 && ends[0] <= ends[1] && ends[1] <= values;
}

/* Checks the segments that the valid `idx` picks among `values` elements, and writes the pointers
 * that they have side by side: [idx.count + 1]. */
ns_status ns_pack_segments(ns_context *context, ns_ints pointers, int64_t values, ns_ints idx,
                           int64_t *packed);

/* Writes the elements of those segments, or their positions where `values` is NULL. */
void ns_copy_segments(ns_context *context, const int64_t *pointers, const int64_t *values,
                      ns_ints idx, const int64_t *packed, int64_t *out);

#endif
