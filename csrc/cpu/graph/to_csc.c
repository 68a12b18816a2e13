/* Sorting edges by their target. */
#include "cpu/kernels.h"
#include "cpu/primitives/group_members.h"

ns_status ns_cpu_to_csc(ns_context *context, ns_edges edges, int64_t nodes, ns_result *colptr,
                        ns_result *row, ns_result *perm) {
    ns_bounds sources;
    ns_scatter_plan plan;
    int64_t last_target;
    NS_TRY(ns_check_indices(context, edges.source, nodes, &sources));
    NS_TRY(ns_bound_index(context, edges.target, nodes, &plan, &last_target));
    if (nodes == NS_INFER) {
        NS_TRY(ns_infer_nodes(context, edges, ns_max(sources.high, last_target), &nodes));
    }
    ns_cut_spans(&plan, nodes);
    int64_t *pointers, *order, *listed_sources;
    NS_RESULT(context, pointers, colptr, nodes + 1);
    NS_RESULT(context, order, perm, edges.target.count);
    NS_RESULT(context, listed_sources, row, edges.source.count);
    return ns_list_groups(context, &plan, pointers, order, edges.source.data, listed_sources);
}
