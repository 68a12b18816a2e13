/* The tree of a search, its queries in an order that keeps near ones together, and its distances
 * eight at a time. */
#ifndef NS_CPU_TREE_H
#define NS_CPU_TREE_H

#include "cpu/neighbors/heap_search.h"
#include "cpu/primitives/lanes.h"

/* `shape` has the type and the count of axes that the tree is to have. Its arrays go into the
 * result `kept`, or into scratch if that is NULL. */
ns_status ns_build_tree(ns_context *context, ns_cloud points, ns_matrix shape, bool is_spatial,
                        ns_result *kept, ns_tree *tree);

typedef struct {
    ns_tree tree;
    ns_cloud queries;
    /* NULL if the points are their own queries, which then go in the tree's order. */
    const int32_t *order;
    bool is_spatial; /* Otherwise a query reads most of its batch item. */
} ns_index;

ns_status ns_build_index(ns_context *context, ns_search search, ns_index *index);

/* A thread's cursor over the queries. It starts as zeros. */
typedef struct {
    int64_t id, item;
    bool has_started;
    ns_query query;
} ns_asker;

NS_INLINE int64_t ns_query_id(const ns_index *index, int64_t turn) {
    return index->order ? index->order[turn] : index->tree.ids[turn];
}

NS_INLINE const char *ns_query_row(const ns_index *index, int64_t id) {
    const ns_tree *tree = &index->tree;
    return (const char *)index->queries.pos.data + id * tree->axes * ns_coordinate_bytes(tree);
}

NS_INLINE void ns_take_turn(const ns_index *index, int64_t turn, ns_asker *asker) {
    enum { LEAD = 4 };
    int64_t later = ns_min(turn + LEAD, index->queries.pos.rows - 1);
    __builtin_prefetch(ns_query_row(index, ns_query_id(index, later)));
    asker->id = ns_query_id(index, turn);
    int64_t item = index->queries.batch.data ? index->queries.batch.data[asker->id] : 0;
    if (!asker->has_started || item != asker->item) {
        asker->query.item = ns_range_of_item(&index->tree, item);
    }
    asker->item = item;
    asker->has_started = true;
    asker->query.row = ns_query_row(index, asker->id);
}

/* Vectors hold squared distances as float32, whatever the tree's type. Rounding can make two
 * distances equal but never swaps them, so only equal ones must be measured again. */
NS_INLINE float ns_square_of_key(const ns_tree *tree, int64_t key) {
    if (key < 0) return -1;
    return tree->is_double ? (float)ns_double_of((uint64_t)key) : ns_float_of((uint32_t)key);
}

/* Runs a statement with `known`, a copy of the tree whose type and count of axes are constants, so
 * that the compiler specialises the statement for them. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `known` is declared, not evaluated. */
#define NS_WITH_SHAPE(known, given, statement)                                                     \
    do {                                                                                           \
        ns_tree known = *(given);                                                                  \
        if (known.is_double) {                                                                     \
            known.is_double = true;                                                                \
            statement;                                                                             \
        } else if (known.axes == 3) {                                                              \
            known.is_double = false;                                                               \
            known.axes = 3;                                                                        \
            statement;                                                                             \
        } else {                                                                                   \
            known.is_double = false;                                                               \
            statement;                                                                             \
        }                                                                                          \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

/* ns_measure for a vector of boxes. A query is beyond at most one side of a box on each axis, so
 * bit operations can pick the gap. */
NS_INLINE void ns_measure_lanes(const ns_tree *tree, const void *row, const void *values,
                                int64_t first, int64_t step, int64_t side, ns_floats *out) {
    if (!tree->is_double) {
        ns_floats sum = {0};
        for (int64_t axis = 0; axis < tree->axes; axis++) {
            const float *low = (const float *)values + first + axis * step;
            float x = ((const float *)row)[axis];
            ns_floats gap = *(const ns_floats *)low - x;
            if (side) {
                ns_words under = (ns_words)gap,
                         over = (ns_words)(x - *(const ns_floats *)(low + side));
                gap = (ns_floats)((under & ~(under >> 31)) | (over & ~(over >> 31)));
            }
            sum = axis ? sum + gap * gap : gap * gap;
        }
        *out = sum;
        return;
    }
    typedef double doubles __attribute__((vector_size(32), aligned(8), may_alias));
    typedef int64_t longs __attribute__((vector_size(32)));
    typedef float halves __attribute__((vector_size(16), aligned(4), may_alias));
    doubles sums[2] = {{0}, {0}};
    for (int64_t axis = 0; axis < tree->axes; axis++) {
        double x = ((const double *)row)[axis];
        for (int64_t half = 0; half < 2; half++) {
            const double *low = (const double *)values + first + axis * step + 4 * half;
            doubles gap = *(const doubles *)low - x;
            if (side) {
                longs under = (longs)gap, over = (longs)(x - *(const doubles *)(low + side));
                gap = (doubles)((under & ~(under >> 63)) | (over & ~(over >> 63)));
            }
            sums[half] += gap * gap;
        }
    }
    halves a = __builtin_convertvector(sums[0], halves),
           b = __builtin_convertvector(sums[1], halves);
    *out = (ns_floats){a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]};
}

/* The squared distances to a vector of points, from a position that is a multiple of NS_LANES. */
NS_INLINE void ns_squares_of_points(const ns_tree *tree, const void *row, int64_t position,
                                    ns_floats *out) {
    ns_measure_lanes(tree, row, tree->coordinates, ns_coordinate_at(tree, position, 0), NS_LEAF, 0,
                     out);
}

NS_INLINE void ns_squares_of_family(const ns_tree *tree, const void *row, int level, int64_t family,
                                    ns_floats *out) {
    int64_t side = NS_FAN * tree->axes;
    ns_measure_lanes(tree, row, tree->boxes, (tree->first_family[level] + family) * 2 * side,
                     NS_FAN, side, out);
}

/* A bit for each of the family's nodes that may hold a point of the query's item within `reach`. */
NS_INLINE uint32_t ns_nodes_in_reach(bool with_avx2, const ns_tree *tree, ns_query query, int level,
                                     int64_t family, float reach) {
    ns_floats squares;
    ns_squares_of_family(tree, query.row, level, family, &squares);
    return ns_lanes_at_most(with_avx2, &squares, reach) &
           ns_nodes_within(query.item, level, family);
}

#endif
