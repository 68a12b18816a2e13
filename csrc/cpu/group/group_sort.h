/* Sorting each group's members by a value, to count equal values. */
#ifndef NS_CPU_GROUP_SORT_H
#define NS_CPU_GROUP_SORT_H

#include "cpu/primitives/group_scatter.h"
#include "cpu/primitives/sort.h"

typedef struct {
    const ns_scatter_plan *plan;
    ns_matrix values;
    int64_t column;
    int64_t *pointers;
    ns_pair *members; /* (value, position), by group. */
    ns_sort_room room;
} ns_grouped_values;

ns_status ns_prepare_grouping(ns_context *context, ns_scatter_plan *plan, ns_matrix values,
                              ns_grouped_values *grouped);

/* Fills `pointers` and `members` from the chosen column. */
void ns_group_values(ns_context *context, ns_grouped_values *grouped);

/* Sorts a group's members by value, and returns their count. */
NS_INLINE int64_t ns_sort_group(const ns_grouped_values *grouped, int64_t group, int part,
                                ns_pair **members) {
    int64_t start = grouped->pointers[group], size = grouped->pointers[group + 1] - start;
    if (size > 1) ns_sort_pairs(grouped->members + start, size, grouped->room, part);
    *members = grouped->members + start;
    return size;
}

/* out: [groups, columns] of src's type. */
ns_status ns_vote(ns_context *context, ns_scatter_plan *plan, ns_matrix src, void *out);

#endif
