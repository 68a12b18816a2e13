/* Picking some of one node's edges, on the calling thread. */
#ifndef NS_CPU_EDGE_PICKING_H
#define NS_CPU_EDGE_PICKING_H

#include "common/hops.h"

enum { NS_NO_EDGE = -1 };

typedef struct {
    const ns_graph *graph;
    ns_pick_rule rule;
    bool avx2;
    uint64_t *room;   /* ns_subset_room(slots) words. */
    int64_t bad_edge; /* Lowered to the first edge at which a bad value is read. */
} ns_picker;

/* Returns an edge's weight. A bad value is recorded in `bad_edge` and reads as 0. */
NS_INLINE double ns_weight_at(ns_picker *picker, const ns_graph *graph, int64_t edge) {
    double weight = ns_weight_of_edge(graph, edge);
    if (weight >= 0) return weight;
    picker->bad_edge = ns_min(picker->bad_edge, edge);
    return 0;
}

/* Writes the edges picked in a column, ascending, and pads them with NS_NO_EDGE to the count that
 * it would get if all its edges were eligible. */
void ns_pick_edges(ns_picker *picker, ns_column in, int64_t *edges, int64_t slots);

#endif
