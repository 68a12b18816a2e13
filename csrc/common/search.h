/* The rules of neighbour searches, and the plain search that follows them for any input. */
#ifndef NS_COMMON_SEARCH_H
#define NS_COMMON_SEARCH_H

#include "common/point_tree.h"
#include "common/random.h"

/* The largest key that is not beyond `radius`. A float32 point at just that distance has the square
 * of the rounded radius, which may be above the rounded square. */
NS_INLINE int64_t ns_limit_through(bool is_double, double radius) {
    double rounded = is_double || radius > 0x1p127 ? radius : (float)radius;
    rounded = rounded > radius ? rounded : radius;
    return ns_key_of_square(is_double, rounded * rounded);
}

/* The largest key that is nearer than the reach, or -1 for none. */
NS_INLINE int64_t ns_limit_of_reach(bool is_double, ns_reach reach) {
    int64_t key = ns_key_of_square(is_double, reach.radius * reach.radius);
    if (reach.choice == NS_NEAREST_FIRST) return key;
    return key == 0 && reach.radius > 0 ? 0 : key - 1;
}

NS_INLINE bool ns_asks_itself(ns_search search) { return search.queries.pos.data == NULL; }

NS_INLINE ns_cloud ns_queries_of(ns_search search) {
    return ns_asks_itself(search) ? search.points : search.queries;
}

NS_INLINE bool ns_repays_order(ns_search search) {
    ns_matrix queries = ns_queries_of(search).pos;
    return queries.columns <= NS_MOST_INDEXED_AXES && queries.rows > NS_FEW_QUERIES;
}

/* A point's key in a random choice, where the smallest win. */
NS_INLINE int64_t ns_lot(uint64_t stream, int64_t id) {
    return (int64_t)(ns_draw(stream, id) >> 1);
}

/* How many of an item's points farthest point sampling takes. */
NS_INLINE int64_t ns_picks_of(ns_picks picks, double ratio, int64_t size) {
    if (picks.ratio_count == 0) return ns_min(picks.count, size);
    /* In float32, as torch_cluster has it: a tenth of 100 would otherwise be 11. */
    return ratio >= 1 ? size : ns_min((int64_t)ceilf((float)size * (float)ratio), size);
}

NS_INLINE bool ns_picks_repay_order(ns_matrix pos, ns_picks picks) {
    return pos.columns <= NS_MOST_INDEXED_AXES &&
           (picks.ratio_count > 0 || picks.count > NS_FEW_QUERIES);
}

/* The rank of the first among the item's points. */
NS_INLINE int64_t ns_first_pick(ns_picks picks, int64_t item, int64_t size) {
    return picks.starts_at_random ? ns_draw_below(ns_stream(picks.seed, item), 0, size) : 0;
}

/* ---- The best matches so far ---- */

typedef struct {
    int64_t key, id;
} ns_match;

NS_INLINE bool ns_precedes(ns_match a, ns_match b) {
    return a.key < b.key || (a.key == b.key && a.id < b.id);
}

/* With the worst on top. Only what precedes `bound` gets in. Its capacity is not 0. */
typedef struct {
    ns_match *matches;
    int64_t size, capacity;
    ns_match bound;
} ns_heap;

NS_INLINE ns_heap ns_empty_heap(ns_match *matches, int64_t capacity, int64_t limit) {
    ns_heap heap = {matches, 0, capacity, {limit, INT64_MAX}};
    return heap;
}

NS_INLINE void ns_replace_top(ns_match *matches, int64_t size, ns_match match) {
    int64_t at = 0;
    for (int64_t child = 1; child < size; at = child, child = 2 * at + 1) {
        child += child + 1 < size && ns_precedes(matches[child], matches[child + 1]);
        if (!ns_precedes(match, matches[child])) break;
        matches[at] = matches[child];
    }
    matches[at] = match;
}

NS_INLINE void ns_offer(ns_heap *heap, ns_match match) {
    if (!ns_precedes(match, heap->bound)) return;
    ns_match *matches = heap->matches;
    if (heap->size == heap->capacity) {
        ns_replace_top(matches, heap->size, match);
    } else {
        int64_t at = heap->size++;
        for (; at > 0 && ns_precedes(matches[(at - 1) / 2], match); at = (at - 1) / 2) {
            matches[at] = matches[(at - 1) / 2];
        }
        matches[at] = match;
    }
    if (heap->size == heap->capacity) heap->bound = matches[0];
}

/* Leaves the matches best first. */
NS_INLINE void ns_sort_heap(const ns_heap *heap) {
    for (int64_t size = heap->size - 1; size > 0; size--) {
        ns_match worst = heap->matches[0];
        ns_replace_top(heap->matches, size, heap->matches[size]);
        heap->matches[size] = worst;
    }
}

/* ---- Walking the tree, nearest box first ---- */

typedef struct {
    int64_t key;
    int32_t node, level;
} ns_waiting_node;

typedef struct {
    ns_waiting_node stack[NS_TREE_LEVELS * (NS_FAN - 1) + 1];
    int size;
} ns_descent;

NS_INLINE void ns_start_descent(const ns_tree *tree, ns_range item, ns_descent *descent) {
    descent->size = item.begin < item.end;
    int level = descent->size && tree->axes <= NS_MOST_INDEXED_AXES ? ns_top_level(item) + 1 : 0;
    ns_waiting_node root = {-2, (int32_t)(item.begin >> ns_node_bits(level)), level};
    descent->stack[0] = root;
}

/* The next leaf that may hold a match before `bound`, or -1. Comparing the least ids too is what
 * keeps a stack of equal points from being read once for each of them. */
NS_INLINE int64_t ns_next_leaf(const ns_tree *tree, ns_query query, ns_match bound,
                               ns_descent *descent) {
    if (tree->axes > NS_MOST_INDEXED_AXES) {
        int64_t leaf = descent->stack[0].node++;
        return descent->size && leaf * NS_LEAF < query.item.end ? leaf : -1;
    }
    while (descent->size > 0) {
        ns_waiting_node next = descent->stack[--descent->size];
        if (next.key > bound.key ||
            (next.key == bound.key &&
             tree->least_ids[ns_slot_of(tree, next.level, next.node)] > bound.id)) {
            continue;
        }
        if (next.level == 0) return next.node;
        int level = next.level - 1, floor = descent->size;
        int64_t keys[NS_FAN], first = (int64_t)next.node * NS_FAN;
        ns_measure_boxes(tree, query.row, 1, ns_slot_of(tree, level, first), NS_FAN, keys);
        uint32_t within = ns_nodes_within(query.item, level, next.node);
        for (int i = NS_FAN - 1; i >= 0; i--) {
            if (!(within >> i & 1) || keys[i] > bound.key) continue;
            int at = descent->size++;
            for (; at > floor && descent->stack[at - 1].key < keys[i]; at--) {
                descent->stack[at] = descent->stack[at - 1];
            }
            ns_waiting_node child = {keys[i], (int32_t)(first + i), level};
            descent->stack[at] = child;
        }
    }
    return -1;
}

/* Offers the heap every point that could get into it, but the one whose id is `skipped`. */
NS_INLINE void ns_search_nearest(const ns_tree *tree, ns_query query, int64_t skipped,
                                 ns_heap *heap) {
    ns_descent descent;
    ns_start_descent(tree, query.item, &descent);
    for (int64_t leaf; (leaf = ns_next_leaf(tree, query, heap->bound, &descent)) >= 0;) {
        int64_t keys[NS_LEAF];
        ns_measure_points(tree, query.row, 1, leaf * NS_LEAF, NS_LEAF, keys);
        uint32_t within = ns_points_within(query.item, leaf);
        for (int i = 0; i < NS_LEAF; i++) {
            if (!(within >> i & 1) || keys[i] > heap->bound.key) continue;
            ns_match match = {keys[i], tree->ids[leaf * NS_LEAF + i]};
            if (match.id != skipped) ns_offer(heap, match);
        }
    }
}

#endif
