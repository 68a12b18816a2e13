/* Picking some of one node's edges, on the calling thread. */
#ifndef NS_CPU_EDGE_PICKING_H
#define NS_CPU_EDGE_PICKING_H

#include "common/graph.h"

enum { NS_NO_EDGE = -1 };

typedef struct {
    const ns_graph *graph;
    int64_t fanout;
    bool replace, avx2;
    uint64_t seed;
    uint64_t *room;   /* ns_subset_room(slots) words. */
    int64_t bad_edge; /* Lowered to the first edge at which a bad value is read. */
} ns_picker;

typedef struct {
    int64_t node, first, degree;
} ns_column;

/* 0 for an edge with a bad value, once that is noted. */
NS_INLINE double ns_weight_at(ns_picker *picker, const ns_graph *graph, int64_t edge) {
    double weight = ns_weight_of_edge(graph, edge);
    if (weight >= 0) return weight;
    picker->bad_edge = ns_min(picker->bad_edge, edge);
    return 0;
}

/* Fills the slots that the node would need if all its edges were eligible: with the edges that it
 * gives, ascending, then with NS_NO_EDGE. Its part of colptr is known to be sound. */
void ns_pick_edges(ns_picker *picker, int64_t node, int64_t *edges, int64_t slots);

#endif
