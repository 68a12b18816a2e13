/* Counting and listing the members of each group. */
#ifndef NS_CPU_GROUP_MEMBERS_H
#define NS_CPU_GROUP_MEMBERS_H

#include "cpu/primitives/group_scatter.h"

/* sizes[g] becomes the count of g's members, or of those whose row's flag is set. */
void ns_count_members(ns_context *context, const ns_scatter_plan *plan, const uint8_t *flags,
                      int64_t *sizes);

/* Makes pointers[g + 1] the start of group g. Advancing it by each member leaves CSR pointers. */
void ns_start_groups(ns_context *context, const ns_scatter_plan *plan, int64_t *pointers);

/* Writes CSR pointers, and each group's members in ascending order. If there are `values`, it
 * writes those in that order too. */
ns_status ns_list_groups(ns_context *context, ns_scatter_plan *plan, int64_t *pointers,
                         int64_t *order, const int64_t *values, int64_t *ordered_values);

#endif
