/* The rules of sampling hop by hop: how a sample names its nodes, and which edges each may draw. */
#ifndef NS_COMMON_HOPS_H
#define NS_COMMON_HOPS_H

#include "common/graph.h"

/* A node of a sample has a key: its id in the low `node_bits` bits, and its tree above them. The
 * key also names the node's random stream, so its copies in two trees draw independently. Unless
 * the sample is disjoint, there is only tree 0. */
typedef struct {
    int node_bits;
    int64_t trees;
} ns_keys;

NS_INLINE int64_t ns_key_of(ns_keys keys, int64_t tree, int64_t node) {
    return tree << keys.node_bits | node;
}

NS_INLINE int64_t ns_tree_of(ns_keys keys, int64_t key) { return key >> keys.node_bits; }

NS_INLINE int64_t ns_node_of(ns_keys keys, int64_t key) {
    return key & (((int64_t)1 << keys.node_bits) - 1);
}

static inline ns_status ns_plan_keys(ns_context *context, ns_typed_graph graph, ns_sampling how,
                                     ns_keys *keys) {
    int64_t most_nodes = 0, seeds = 0;
    for (int t = 0; t < graph.node_type_count; t++) {
        most_nodes = ns_max(most_nodes, graph.node_types[t].count);
        seeds += graph.node_types[t].seeds.count;
    }
    keys->node_bits = ns_bit_width((uint64_t)most_nodes);
    keys->trees = how.disjoint ? ns_max(seeds, 1) : 1;
    if (keys->node_bits + ns_bit_width((uint64_t)keys->trees) <= 62) return NS_OK;
    return NS_FAIL(context, NS_BAD_VALUE,
                   "%" PRId64 " seeds are too many for a disjoint sample of %" PRId64 " nodes",
                   seeds, most_nodes);
}

/* A bound on the keys of one type, and on how many nodes of it a sample can hold. */
NS_INLINE int64_t ns_key_range(ns_keys keys, ns_sampling how, const ns_node_type *type) {
    return ns_key_of(keys, keys.trees - 1, type->count) +
           (how.merges_seeds ? 0 : type->seeds.count);
}

/* An induced sample ends with one more hop, in which every node takes all its edges and no new node
 * is admitted. */
NS_INLINE int ns_hop_count(ns_sampling how) { return how.hops + how.induced; }

/* How the nodes of one hop draw edges of one type. */
typedef struct {
    int64_t fanout;
    bool replace, latest;
    uint64_t seed;
    ns_keys keys;
    const int64_t *seed_time;
} ns_pick_rule;

static inline ns_pick_rule ns_rule_of_hop(ns_typed_graph graph, ns_sampling how, ns_keys keys,
                                          int edge_type, int hop) {
    ns_pick_rule rule;
    rule.fanout = hop < how.hops ? graph.edge_types[edge_type].fanouts[hop] : (int64_t)NS_ALL_EDGES;
    rule.replace = how.replace;
    rule.latest = how.latest;
    rule.seed = how.seed ^ ns_mix((uint64_t)edge_type);
    rule.keys = keys;
    rule.seed_time = how.seed_time.data;
    return rule;
}

/* The run of edges that a node draws among. */
typedef struct {
    int64_t key, first, degree;
} ns_column;

/* All the edges of a node. The degree is -1 where colptr is malformed. */
NS_INLINE ns_column ns_column_of(const ns_graph *graph, ns_keys keys, int64_t key) {
    int64_t node = ns_node_of(keys, key);
    ns_column in = {key, ns_entry(graph->colptr, node), ns_degree(graph, node)};
    return in;
}

/* Narrows a column to the edges that are no later than its tree's seed. */
NS_INLINE ns_column ns_in_time(const ns_graph *graph, ns_pick_rule rule, ns_column in) {
    if (!graph->edge_time.data || in.degree <= 0) return in;
    int64_t limit = rule.seed_time[ns_tree_of(rule.keys, in.key)], count = 0;
    /* A binary search without a branch on the times, which could not be predicted. */
    for (int64_t left = in.degree; left > 1; left -= left / 2) {
        count += (left / 2) &
                 -(int64_t)(ns_entry(graph->edge_time, in.first + count + left / 2) <= limit);
    }
    count += ns_entry(graph->edge_time, in.first + count) <= limit;
    in.degree = rule.latest && rule.fanout != NS_ALL_EDGES ? ns_min(count, rule.fanout) : count;
    in.first += count - in.degree;
    return in;
}

#endif
