/* Numbering nodes by first appearance. */
#ifndef NS_CPU_NODE_NUMBERING_H
#define NS_CPU_NODE_NUMBERING_H

#include "cpu/primitives/runtime.h"

enum { NS_DROPPED = -1 };

/* A slot holds a node's number plus 1. The table is a hash table, or has a 32-bit slot for each
 * node of the graph once that is about as small. */
typedef struct {
    int64_t *nodes, count, limit;
    int64_t *hashed;
    uint32_t *direct;
    int shift; /* How far a hash is shifted to give a slot. */
} ns_numbering;

/* Makes room for `more` nodes, and enters those of `nodes`, each under its first position.
 * graph_nodes bounds both the nodes and their count. */
ns_status ns_reserve_numbers(ns_context *context, ns_numbering *known, int64_t more,
                             int64_t graph_nodes);

/* Replaces each node by its number, or by NS_DROPPED if it is new and the limit has been reached.
 * Entries that are NS_DROPPED stay so. Returns how many entries got a number. */
int64_t ns_number_nodes(ns_numbering *known, int64_t *nodes, int64_t count);

/* ns_number_nodes on all threads, where they are enough to repay its further passes. */
ns_status ns_number_nodes_together(ns_context *context, ns_numbering *known, int64_t *nodes,
                                   int64_t count, int64_t *kept);

#endif
