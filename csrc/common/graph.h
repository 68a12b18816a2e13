/* The rules of sampling a node's edges. */
#ifndef NS_COMMON_GRAPH_H
#define NS_COMMON_GRAPH_H

#include <float.h>

#include "common/errors.h"
#include "common/sample.h"

NS_INLINE int64_t ns_entry(ns_matrix column, int64_t i) {
    return ns_load_integer(column.data, column.type, i);
}

NS_INLINE const char *ns_place_of(ns_matrix column, int64_t i) {
    return (const char *)column.data + i * ns_type_bytes(column.type);
}

NS_INLINE int64_t ns_node_count(const ns_graph *graph) { return graph->colptr.rows - 1; }

NS_INLINE bool ns_is_weighted(const ns_graph *graph) {
    return graph->edge_weight.data || graph->node_weight.data;
}

/* -1 where colptr is malformed. */
NS_INLINE int64_t ns_degree(const ns_graph *graph, int64_t node) {
    int64_t begin = ns_entry(graph->colptr, node), end = ns_entry(graph->colptr, node + 1);
    return begin >= 0 && begin <= end && end <= graph->row.rows ? end - begin : -1;
}

/* What ns_weight_of_edge gives where it reads a bad value. */
enum { NS_BAD_EDGE_WEIGHT = -1, NS_BAD_SOURCE = -2, NS_BAD_NODE_WEIGHT = -3 };

/* Positive for an eligible edge. Nothing is read of an edge that the mask drops. */
NS_INLINE double ns_weight_of_edge(const ns_graph *graph, int64_t edge) {
    if (graph->edge_mask && !graph->edge_mask[edge]) return 0;
    double weight = 1;
    if (graph->edge_weight.data) {
        weight = ns_load_float(graph->edge_weight.data, graph->edge_weight.type, edge);
        if (!ns_is_weight(weight)) return NS_BAD_EDGE_WEIGHT;
    }
    if (!graph->node_weight.data) return weight;
    int64_t source = ns_entry(graph->row, edge);
    if (!ns_within(source, graph->sources)) return NS_BAD_SOURCE;
    double factor = ns_load_float(graph->node_weight.data, graph->node_weight.type, source);
    if (!ns_is_weight(factor)) return NS_BAD_NODE_WEIGHT;
    return weight * factor > DBL_MAX ? DBL_MAX : weight * factor;
}

NS_INLINE int64_t ns_fanout_count(int64_t fanout, bool replace, int64_t eligible) {
    if (fanout == NS_ALL_EDGES || eligible == 0) return eligible;
    return replace ? fanout : ns_min(fanout, eligible);
}

/* Draws with replacement go by integer shares, whose running sums no order of adding can change.
 * The shares of a node's `eligible` edges together stay under 2^62. */
NS_INLINE int64_t ns_shares(double weight, double heaviest, int64_t eligible) {
    double scale = ns_power_of_two(62 - ns_bit_width((uint64_t)eligible));
    return ns_max((int64_t)(weight / heaviest * scale), 1);
}

static inline ns_status ns_fail_seeds(ns_context *context, int64_t distinct, int64_t max_nodes) {
    return NS_FAIL(context, NS_BAD_VALUE,
                   "seeds has %" PRId64 " distinct nodes, but max_nodes is %" PRId64, distinct,
                   max_nodes);
}

#endif
