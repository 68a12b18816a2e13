/* Listing the members of each group. */
#include "cpu/kernels.h"
#include "cpu/primitives/group_members.h"

ns_status ns_cpu_group_by(ns_context *context, ns_ints index, int64_t groups, ns_result *pointers,
                          ns_result *order) {
    ns_sweep sweep;
    int64_t *bounds, *members;
    NS_TRY(ns_plan_sweep(context, index, groups, &sweep));
    NS_RESULT(context, bounds, pointers, sweep.groups + 1);
    NS_RESULT(context, members, order, index.count);
    return ns_list_groups(context, &sweep, bounds, members, NULL, NULL);
}
