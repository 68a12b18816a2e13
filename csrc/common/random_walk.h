/* The rules of a random walk's steps, with the bias of node2vec (Grover and Leskovec). */
#ifndef NS_COMMON_RANDOM_WALK_H
#define NS_COMMON_RANDOM_WALK_H

#include "common/errors.h"
#include "common/random.h"

/* What ns_choose_step gives in place of an edge. */
enum { NS_DEAD_END = -1, NS_BAD_GRAPH = -2 };

/* A step leads back to the previous node, or to a node that has an edge to that, or further. */
typedef enum { NS_STEP_BACK, NS_STEP_ASIDE, NS_STEP_AWAY } ns_step_kind;

typedef struct {
    const int64_t *rowptr, *col, *ids;
    int64_t nodes, edges;
    double back, aside, away; /* The chance that a proposed step of each kind is accepted. */
    bool is_biased;
} ns_walker;

typedef struct {
    int64_t first, count; /* The count is -1 where rowptr is malformed. */
} ns_edge_range;

static inline ns_walker ns_make_walker(ns_out_edges graph, ns_walk_rules rules) {
    /* No chance is 0, so a walk with an infinite p still turns round where it must. */
    const double least = 0x1p-900, scale = fmin(fmin(rules.p, rules.q), 1);
    ns_walker walker;
    walker.rowptr = graph.rowptr.data;
    walker.col = graph.col.data;
    walker.ids = graph.ids.data;
    walker.nodes = graph.rowptr.count - 1;
    walker.edges = graph.col.count;
    walker.back = fmax(scale / rules.p, least);
    walker.aside = fmax(scale, least);
    walker.away = fmax(scale / rules.q, least);
    walker.is_biased = rules.p != 1 || rules.q != 1;
    return walker;
}

NS_INLINE ns_edge_range ns_edges_from(const ns_walker *walker, int64_t node) {
    ns_edge_range range = {0, 0};
    if (node >= walker->nodes) return range;
    int64_t begin = walker->rowptr[node], end = walker->rowptr[node + 1];
    range.first = begin;
    range.count = begin >= 0 && begin <= end && end <= walker->edges ? end - begin : -1;
    return range;
}

/* The ns_step_kind of a step along `edge`, or NS_BAD_GRAPH. */
NS_INLINE int ns_kind_of_step(const ns_walker *walker, int64_t previous, int64_t edge) {
    int64_t next = walker->col[edge];
    if (!ns_within(next, walker->nodes)) return NS_BAD_GRAPH;
    if (next == previous) return NS_STEP_BACK;
    if (walker->aside == walker->away) return NS_STEP_AWAY;
    ns_edge_range range = ns_edges_from(walker, next);
    if (range.count < 0) return NS_BAD_GRAPH;
    if (range.count == 0) return NS_STEP_AWAY;
    /* A binary search for the last target that is not above `previous`. */
    while (range.count > 1) {
        int64_t half = range.count / 2;
        range.first += walker->col[range.first + half] <= previous ? half : 0;
        range.count -= half;
    }
    return walker->col[range.first] == previous ? NS_STEP_ASIDE : NS_STEP_AWAY;
}

NS_INLINE double ns_chance_of_step(const ns_walker *walker, int kind) {
    if (kind == NS_STEP_BACK) return walker->back;
    return kind == NS_STEP_ASIDE ? walker->aside : walker->away;
}

/* Looks at every edge. Each replaces the choice so far by its share of the chances so far. */
NS_INLINE int64_t ns_choose_by_scan(const ns_walker *walker, uint64_t stream, int64_t previous,
                                    ns_edge_range range) {
    int64_t chosen = range.first;
    double total = 0;
    for (int64_t i = 0; i < range.count; i++) {
        int kind = ns_kind_of_step(walker, previous, range.first + i);
        if (kind == NS_BAD_GRAPH) return NS_BAD_GRAPH;
        double chance = ns_chance_of_step(walker, kind);
        total += chance;
        if (ns_draw_unit(stream, 2 * range.count + i) * total < chance) chosen = range.first + i;
    }
    return chosen;
}

/* The random numbers of one step. */
NS_INLINE uint64_t ns_step_stream(uint64_t seed, int64_t walk, int64_t step) {
    return ns_draw(ns_stream(seed, walk), step);
}

/* The edge by which a walk leaves `node`, whose target may not have been checked yet. `previous` is
 * negative on the first step. Uniform proposals are accepted by their kind. After as many
 * rejections as there are edges, a scan takes over, so an extreme p or q cannot stall a walk. */
NS_INLINE int64_t ns_choose_step(const ns_walker *walker, uint64_t stream, int64_t previous,
                                 int64_t node) {
    ns_edge_range range = ns_edges_from(walker, node);
    if (range.count <= 0) return range.count == 0 ? NS_DEAD_END : NS_BAD_GRAPH;
    for (int64_t tried = 0; tried < range.count; tried++) {
        int64_t edge = range.first + ns_draw_below(stream, 2 * tried, range.count);
        if (!walker->is_biased || previous < 0) return edge;
        double luck = ns_draw_unit(stream, 2 * tried + 1);
        /* The search is spared where both of its answers lead to the same. */
        bool passes_aside = luck < walker->aside, passes_away = luck < walker->away;
        if (passes_aside == passes_away && walker->col[edge] != previous) {
            if (passes_away) return edge;
            continue;
        }
        int kind = ns_kind_of_step(walker, previous, edge);
        if (kind == NS_BAD_GRAPH) return NS_BAD_GRAPH;
        if (luck < ns_chance_of_step(walker, kind)) return edge;
    }
    return ns_choose_by_scan(walker, stream, previous, range);
}

/* Where the result of ns_choose_step leads from `node`, or NS_BAD_GRAPH. */
NS_INLINE int64_t ns_follow_step(const ns_walker *walker, int64_t node, int64_t edge) {
    if (edge < 0) return edge == NS_DEAD_END ? node : (int64_t)NS_BAD_GRAPH;
    return ns_within(walker->col[edge], walker->nodes) ? walker->col[edge] : (int64_t)NS_BAD_GRAPH;
}

NS_INLINE int64_t ns_id_of_step(const ns_walker *walker, int64_t edge) {
    return walker->ids && edge >= 0 ? walker->ids[edge] : edge;
}

#endif
