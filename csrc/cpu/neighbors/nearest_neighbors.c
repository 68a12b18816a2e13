/* The k nearest points of each query. */
#include "cpu/kernels.h"
#include "cpu/neighbors/nearest_rows.h"

ns_status ns_cpu_nearest_neighbors(ns_context *context, ns_search search, int64_t k, double r_max,
                                   ns_result *idx, ns_result *squares) {
    ns_index index;
    NS_TRY(ns_build_index(context, search, &index));
    ns_rows rows = {.k = k, .limit = ns_limit_through(index.tree.is_double, r_max)};
    NS_RESULT(context, rows.ids, idx, index.queries.pos.rows);
    NS_RESULT(context, rows.squares, squares, index.queries.pos.rows);
    return ns_fill_nearest(context, &index, rows);
}
