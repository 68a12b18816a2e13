/* The plain search, with a heap. It is right for any input, so the quicker ones fall back on it. */
#ifndef NS_CPU_NEIGHBORS_HEAP_SEARCH_H
#define NS_CPU_NEIGHBORS_HEAP_SEARCH_H

#include "common/search.h"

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
