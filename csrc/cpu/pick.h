/* Picking some of one node's edges, on the calling thread. */
#ifndef NS_CPU_PICK_H
#define NS_CPU_PICK_H

#include "common/graph.h"

enum { NS_NO_EDGE = -1 };

typedef struct {
    const ns_graph *graph;
    int64_t fanout;
    bool replace;
    uint64_t seed;
    uint64_t *room;   /* ns_subset_room(slots) words. */
    int64_t bad_edge; /* Lowered to the first edge at which a bad value is read. */
} ns_picker;

/* Fills the slots that the node would need if all its edges were eligible: with the edges that it
 * gives, ascending, then with NS_NO_EDGE. Its part of colptr is known to be sound. */
void ns_pick_edges(ns_picker *picker, int64_t node, int64_t *edges, int64_t slots);

#endif
