/* Listing the members of each group. */
#include "cpu/kernels.h"
#include "cpu/primitives/group_members.h"

ns_status ns_cpu_group_by(ns_context *context, ns_ints index, int64_t groups, ns_result *pointers,
                          ns_result *order) {
    ns_scatter_plan plan;
    int64_t *bounds, *members;
    NS_TRY(ns_plan_scatter(context, index, groups, &plan));
    NS_RESULT(context, bounds, pointers, plan.groups + 1);
    NS_RESULT(context, members, order, index.count);
    return ns_list_groups(context, &plan, bounds, members, NULL, NULL);
}
