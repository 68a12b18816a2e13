/* Listing one uniform subset, at a cost that follows its size. All on the calling thread. */
#ifndef NS_CPU_UNIFORM_SUBSET_H
#define NS_CPU_UNIFORM_SUBSET_H

#include "common/sample.h"

/* Words of scratch for a subset of up to `count` ranks, or for sorting that many values. */
NS_INLINE int64_t ns_subset_room(int64_t count) { return 3 * count + 2; }

/* Whether a bitmap of the whole range lists it faster than a sort. */
bool ns_is_dense_subset(ns_subset subset);

/* The room for this one subset of `count` ranks, which is less where it is dense. */
int64_t ns_exact_subset_room(ns_subset subset, int64_t count);

/* Writes the subset's ranks in ascending order. */
void ns_list_subset(ns_subset subset, int64_t *ranks, uint64_t *room);

/* Sorts values that are not negative. */
void ns_sort_ranks(int64_t *ranks, int64_t count, uint64_t *room);

#endif
