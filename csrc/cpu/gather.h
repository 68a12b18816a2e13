/* Copying chosen rows and segments. */
#ifndef NS_CPU_GATHER_H
#define NS_CPU_GATHER_H

#include "cpu/runtime.h"

/* On the calling thread, with indices that are known to be valid. */
void ns_copy_rows(void *out, const void *src, int64_t row_bytes, int64_t stride, const int64_t *idx,
                  int64_t count);

/* Checks the segments that the valid `idx` picks among `values` elements, and writes the pointers
 * that they have side by side: [idx.count + 1]. */
ns_status ns_pack_segments(ns_context *context, ns_ints pointers, int64_t values, ns_ints idx,
                           int64_t *packed);

/* Writes the elements of those segments, or their positions where `values` is NULL. */
void ns_copy_segments(ns_context *context, const int64_t *pointers, const int64_t *values,
                      ns_ints idx, const int64_t *packed, int64_t *out);

#endif
