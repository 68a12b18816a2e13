/* Labels that put nodes in groups: renaming them, and listing the groups' members. */
#ifndef NS_CPU_PARTITION_GROUPS_H
#define NS_CPU_PARTITION_GROUPS_H

#include "cpu/primitives/runtime.h"

/* Puts each node in a group of its own. */
void ns_label_apart(ns_context *context, int32_t *labels, int64_t nodes);

/* Replaces each label by names[label]. */
void ns_relabel(ns_context *context, int32_t *labels, int64_t nodes, const int32_t *names);

/* Each label is the lowest member of its group. Numbers the groups without gaps, in that order. */
ns_status ns_renumber(ns_context *context, int32_t *labels, int64_t nodes, int64_t *count);

/* Group g has the members from starts[g] to starts[g + 1], in ascending order. */
typedef struct {
    const int32_t *labels;
    int64_t nodes, count;
    int32_t *starts, *members;
} ns_groups;

ns_status ns_list_members(ns_context *context, const int32_t *labels, int64_t nodes, int64_t count,
                          ns_groups *groups);

void ns_release_groups(ns_context *context, ns_groups groups);

/* Runs a task on ranges of the members, so that threads get about as many nodes. The task takes the
 * groups from ns_group_from(groups, begin) to ns_group_from(groups, end). */
void ns_share_members(ns_context *context, int threads, const ns_groups *groups, ns_task task,
                      void *job);

/* The first group that starts at this place among the members, or later. No group may be empty. */
NS_INLINE int64_t ns_group_from(const ns_groups *groups, int64_t place) {
    return place ? groups->labels[groups->members[place - 1]] + 1 : 0;
}

#endif
