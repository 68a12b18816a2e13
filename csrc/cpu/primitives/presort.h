/* Sorting shuffled input by span before a scatter. Streaming it into a few hundred buckets costs
 * less than a cache miss for each element, and the sort is stable, so no result changes. */
#ifndef NS_CPU_PRESORT_H
#define NS_CPU_PRESORT_H

#include "cpu/primitives/group_scatter.h"

typedef struct {
    int64_t bytes_per_group; /* How much cache the scatter's task needs for each group. */
    bool keeps_positions;
    const void **rows; /* If not NULL, it is replaced by a copy that ns_members.rows indexes. */
    int64_t row_bytes;
} ns_presort;

/* Presorts the input if that is worth it. Scratch is 4 bytes for each element, 4 more with
 * positions, and a copy of the rows. */
ns_status ns_presort_input(ns_context *context, ns_scatter_plan *plan, ns_presort needs);

#endif
