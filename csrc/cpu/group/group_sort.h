/* Sorting each group's members by a value, to count equal values. */
#ifndef NS_CPU_GROUP_SORT_H
#define NS_CPU_GROUP_SORT_H

#include "cpu/primitives/group_scatter.h"
#include "cpu/primitives/sort.h"

typedef struct {
    const ns_sweep *sweep;
    ns_matrix values;
    int64_t column;
    int64_t *pointers;
    ns_pair *members; /* (value, position), by group. */
    ns_sort_room room;
} ns_tally;

ns_status ns_prepare_tally(ns_context *context, ns_sweep *sweep, ns_matrix values, ns_tally *tally);

/* Fills `pointers` and `members` from the tally's column. */
void ns_collect_tally(ns_context *context, ns_tally *tally);

/* Sorts a group's members by value, and gives their count. */
NS_INLINE int64_t ns_sort_group(const ns_tally *tally, int64_t group, int part, ns_pair **members) {
    int64_t start = tally->pointers[group], size = tally->pointers[group + 1] - start;
    if (size > 1) ns_sort_pairs(tally->members + start, size, tally->room, part);
    *members = tally->members + start;
    return size;
}

/* out: [groups, columns] of src's type. */
ns_status ns_vote(ns_context *context, ns_sweep *sweep, ns_matrix src, void *out);

#endif
