/* An undirected graph with integer weights, which lists each neighbour once and in no set order. */
#ifndef NS_CPU_WEIGHTED_GRAPH_H
#define NS_CPU_WEIGHTED_GRAPH_H

#include "common/partition.h"
#include "cpu/partition/groups.h"

/* The work of visiting a neighbour, in the elements that ns_threads counts. */
enum { NS_ENTRY_WORK = 4 };

/* There may be gaps between the nodes' lists. */
typedef struct {
    int64_t nodes, entries;
    int64_t *begins, *weights;
    int32_t *degrees, *neighbors;
} ns_weighted_graph;

/* The edges and their weights have been checked. */
ns_status ns_graph_of_edges(ns_context *context, ns_partition_inputs in, const ns_energy *energy,
                            ns_weighted_graph *graph);

/* The graph whose nodes are the groups. */
ns_status ns_contract(ns_context *context, ns_weighted_graph graph, ns_groups groups,
                      ns_weighted_graph *out);

/* Labels each node with the lowest node that it reaches along edges between equal labels. `parents`
 * is room for a number for each node. */
void ns_split_into_parts(ns_context *context, ns_weighted_graph graph, int32_t *labels,
                         int32_t *parents);

void ns_release_graph(ns_context *context, ns_weighted_graph graph);

/* Adds up weights by key, without a branch on whether a key is new. `places` has an entry for each
 * key, which may hold anything, so it is never cleared. */
typedef struct {
    uint32_t *places;
    int32_t *keys;
    int64_t *weights;
    uint32_t size;
} ns_tally;

NS_INLINE void ns_add_weight(ns_tally *tally, int32_t key, int64_t weight) {
    uint32_t place = tally->places[key], size = tally->size;
    tally->keys[size] = key;
    tally->weights[size] = 0;
    place = place < size ? place : size;
    place = tally->keys[place] == key ? place : size;
    tally->places[key] = place;
    tally->weights[place] += weight;
    tally->size += place == size;
}

#endif
