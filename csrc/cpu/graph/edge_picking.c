#include "cpu/graph/edge_picking.h"

#include "cpu/graph/weighted_reservoir.h"
#include "cpu/primitives/uniform_subset.h"

/* Draws ranks below `range`, and writes them in ascending order. */
static void draw_with_replacement(const ns_picker *picker, int64_t key, int64_t range,
                                  int64_t *ranks) {
    uint64_t stream = ns_stream(picker->rule.seed, key);
    for (int64_t i = 0; i < picker->rule.fanout; i++) ranks[i] = ns_draw_below(stream, i, range);
    ns_sort_ranks(ranks, picker->rule.fanout, picker->room);
}

static int64_t draw_ranks(const ns_picker *picker, int64_t key, int64_t eligible, int64_t *ranks) {
    int64_t count = ns_fanout_count(picker->rule.fanout, picker->rule.replace, eligible);
    if (picker->rule.replace && picker->rule.fanout != NS_ALL_EDGES && count > 0) {
        draw_with_replacement(picker, key, eligible, ranks);
    } else if (count == eligible) {
        for (int64_t i = 0; i < count; i++) ranks[i] = i;
    } else {
        ns_list_subset(ns_plan_subset(picker->rule.seed, key, eligible, count), ranks,
                       picker->room);
    }
    return count;
}

/* Draws ranks among the eligible edges, or among their integer weights, and then looks up the edge
 * that has each rank. */
static int64_t pick_by_rank(ns_picker *picker, ns_column in, bool by_shares, int64_t *edges) {
    const ns_graph *graph = picker->graph;
    int64_t eligible = 0, stop = in.first + in.degree;
    double heaviest = 0;
    for (int64_t edge = in.first; edge < stop; edge++) {
        double weight = ns_weight_at(picker, graph, edge);
        eligible += weight > 0;
        heaviest = weight > heaviest ? weight : heaviest;
    }
    int64_t range = by_shares ? 0 : eligible;
    for (int64_t edge = in.first; by_shares && edge < stop; edge++) {
        double weight = ns_weight_at(picker, graph, edge);
        if (weight > 0) range += ns_shares(weight, heaviest, eligible);
    }
    int64_t count = draw_ranks(picker, in.key, range, edges);
    for (int64_t edge = in.first, passed = 0, found = 0; found < count; edge++) {
        double weight = ns_weight_at(picker, graph, edge);
        if (weight > 0) passed += by_shares ? ns_shares(weight, heaviest, eligible) : 1;
        while (found < count && edges[found] < passed) edges[found++] = edge;
    }
    return count;
}

static int64_t pick_all(ns_picker *picker, ns_column in, int64_t *edges) {
    int64_t count = 0;
    for (int64_t edge = in.first; edge < in.first + in.degree; edge++) {
        edges[count] = edge;
        count += ns_weight_at(picker, picker->graph, edge) > 0;
    }
    return count;
}

void ns_pick_edges(ns_picker *picker, ns_column in, int64_t *edges, int64_t slots) {
    if (slots == 0) return;
    const ns_graph *graph = picker->graph;
    bool weighted = ns_is_weighted(graph);
    int64_t count;
    if (!weighted && !graph->edge_mask) {
        count = draw_ranks(picker, in.key, in.degree, edges);
        for (int64_t i = 0; i < count; i++) edges[i] += in.first;
    } else if (picker->rule.fanout == NS_ALL_EDGES ||
               (!picker->rule.replace && slots == in.degree)) {
        count = pick_all(picker, in, edges);
    } else if (weighted && !picker->rule.replace) {
        count = ns_pick_by_race(picker, in, edges);
    } else {
        count = pick_by_rank(picker, in, weighted, edges);
    }
    while (count < slots) edges[count++] = NS_NO_EDGE;
}
