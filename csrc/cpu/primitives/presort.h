/* Sorting a shuffled input by span before a sweep. Streaming it into a few hundred buckets costs
 * less than a cache miss for each element, and the sort is stable, so no result changes. */
#ifndef NS_CPU_PRESORT_H
#define NS_CPU_PRESORT_H

#include "cpu/primitives/group_scatter.h"

typedef struct {
    int64_t bytes_per_group; /* How much cache the sweep's task needs. */
    bool needs_positions;
    const void **rows; /* If not NULL, it is replaced by a copy that ns_members.rows indexes. */
    int64_t row_bytes;
} ns_presort;

/* Does nothing where it would not pay. Takes 4 bytes an element, 4 for positions, and the rows. */
ns_status ns_presort_sweep(ns_context *context, ns_sweep *sweep, ns_presort plan);

#endif
