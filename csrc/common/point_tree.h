/* The index of every search: boxes over aligned runs of points. It stores no links, and any order
 * of the points gives the same answers; an order that keeps near points together makes them quick.
 * The points of a batch item are side by side, so an item is a range of positions. */
#ifndef NS_COMMON_POINT_TREE_H
#define NS_COMMON_POINT_TREE_H

#include "common/number.h"

/* A leaf holds NS_LEAF points. NS_FAN nodes are a family: the children of the node that has the
 * family's number on the level above. */
enum { NS_LEAF_BITS = 4, NS_LEAF = 16, NS_FAN_BITS = 3, NS_FAN = 8, NS_TREE_LEVELS = 9 };

/* Boxes in more dimensions rule out too little, and so few queries do not repay the ordering. */
enum { NS_MOST_INDEXED_AXES = 8, NS_FEW_QUERIES = 32 };

typedef struct {
    int64_t count, axes;
    bool is_double;
    const int64_t *batch; /* By id, or NULL. */
    int32_t *ids;         /* [leaves][NS_LEAF]: each position's row in the input. */
    void *coordinates;    /* [leaves][axes][NS_LEAF] */
    void *boxes;          /* [families][low, high][axes][NS_FAN] */
    int32_t *least_ids;   /* [families][NS_FAN] */
    int levels;
    int32_t first_family[NS_TREE_LEVELS + 1];
} ns_tree;

typedef struct {
    int64_t begin, end;
} ns_range;

/* A row of the tree's type, and the positions of its batch item. */
typedef struct {
    const void *row;
    ns_range item;
} ns_query;

/* A node of `level` covers 2 to this power of positions. Leaves are level 0. */
NS_INLINE int ns_node_bits(int level) { return NS_LEAF_BITS + NS_FAN_BITS * level; }

NS_INLINE int64_t ns_nodes_on(const ns_tree *tree, int level) {
    return ns_ceil_div(tree->count, (int64_t)1 << ns_node_bits(level));
}

/* Without its arrays. */
NS_INLINE ns_tree ns_plan_tree(int64_t count, int64_t axes, bool is_double) {
    ns_tree tree = {count, axes, is_double, NULL, NULL, NULL, NULL, NULL, 0, {0}};
    do {
        tree.levels++;
        tree.first_family[tree.levels] =
            tree.first_family[tree.levels - 1] + (int32_t)ns_nodes_on(&tree, tree.levels);
    } while (ns_nodes_on(&tree, tree.levels) > 1);
    return tree;
}

NS_INLINE int64_t ns_coordinate_bytes(const ns_tree *tree) { return tree->is_double ? 8 : 4; }

NS_INLINE int64_t ns_coordinate_at(const ns_tree *tree, int64_t position, int64_t axis) {
    return ((position >> NS_LEAF_BITS) * tree->axes + axis) * NS_LEAF + (position & (NS_LEAF - 1));
}

NS_INLINE int64_t ns_slot_of(const ns_tree *tree, int level, int64_t node) {
    return (int64_t)tree->first_family[level] * NS_FAN + node;
}

/* Of the low side. The high one is NS_FAN * axes further. */
NS_INLINE int64_t ns_box_at(const ns_tree *tree, int64_t slot, int64_t axis) {
    return ((slot >> NS_FAN_BITS) * 2 * tree->axes + axis) * NS_FAN + (slot & (NS_FAN - 1));
}

/* ---- The arrays in one block of memory, which is how a tree is kept between searches ---- */

/* Users' pickles hold such blocks, so a new layout must tell itself from this one. */
typedef struct {
    int64_t boxes, ids, least_ids, end; /* In bytes. The coordinates come first. */
} ns_tree_layout;

NS_INLINE ns_tree_layout ns_layout_of(const ns_tree *tree) {
    int64_t positions = ns_nodes_on(tree, 0) * NS_LEAF, slots = ns_slot_of(tree, tree->levels, 0);
    int64_t row_bytes = tree->axes * ns_coordinate_bytes(tree), id_bytes = sizeof(int32_t);
    ns_tree_layout layout;
    layout.boxes = positions * row_bytes;
    layout.ids = layout.boxes + 2 * slots * row_bytes;
    layout.least_ids = layout.ids + positions * id_bytes;
    layout.end = layout.least_ids + slots * id_bytes;
    return layout;
}

NS_INLINE void ns_lay_out_tree(ns_tree *tree, char *block) {
    ns_tree_layout layout = ns_layout_of(tree);
    tree->coordinates = block;
    tree->boxes = block + layout.boxes;
    tree->ids = (int32_t *)(block + layout.ids);
    tree->least_ids = (int32_t *)(block + layout.least_ids);
}

/* ---- Building ---- */

/* Positions past the last point repeat it, which leaves their leaf's box as it is. */
NS_INLINE void ns_place_point(const ns_tree *tree, ns_matrix pos, int64_t position, int64_t id) {
    tree->ids[position] = (int32_t)id;
    for (int64_t axis = 0; axis < tree->axes; axis++) {
        int64_t from = id * pos.columns + axis, to = ns_coordinate_at(tree, position, axis);
        if (tree->is_double) {
            ((double *)tree->coordinates)[to] = ns_load_float(pos.data, pos.type, from);
        } else {
            ((float *)tree->coordinates)[to] = ((const float *)pos.data)[from];
        }
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `scalar` is a type. */
#define NS_BOUND_AXIS(scalar)                                                                      \
    do {                                                                                           \
        const scalar *lows = (const scalar *)(level ? tree->boxes : tree->coordinates) + from;     \
        const scalar *highs = level ? lows + side : lows;                                          \
        scalar low = lows[0], high = highs[0];                                                     \
        for (int i = 1; i < width; i++) {                                                          \
            low = lows[i] < low ? lows[i] : low;                                                   \
            high = highs[i] > high ? highs[i] : high;                                              \
        }                                                                                          \
        ((scalar *)tree->boxes)[to] = low;                                                         \
        ((scalar *)tree->boxes)[to + side] = high;                                                 \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

/* From the level below. Nodes past the last, which fill up its family, repeat it. */
NS_INLINE void ns_bound_node(const ns_tree *tree, int level, int64_t node) {
    int64_t slot = ns_slot_of(tree, level, node), side = NS_FAN * tree->axes;
    node = ns_min(node, (tree->count - 1) >> ns_node_bits(level));
    int64_t first = level ? ns_slot_of(tree, level - 1, node * NS_FAN) : node * NS_LEAF;
    int width = level ? NS_FAN : NS_LEAF;
    for (int64_t axis = 0; axis < tree->axes; axis++) {
        int64_t from = level ? ns_box_at(tree, first, axis) : ns_coordinate_at(tree, first, axis);
        int64_t to = ns_box_at(tree, slot, axis);
        if (tree->is_double) {
            NS_BOUND_AXIS(double);
        } else {
            NS_BOUND_AXIS(float);
        }
    }
    const int32_t *ids = (level ? tree->least_ids : tree->ids) + first;
    int32_t least = ids[0];
    for (int i = 1; i < width; i++) least = ids[i] < least ? ids[i] : least;
    tree->least_ids[slot] = least;
}

/* ---- Batch items ---- */

/* For a tree with a batch. Nothing has checked the ids of a kept tree. */
NS_INLINE int64_t ns_item_of_position(const ns_tree *tree, int64_t position) {
    int64_t id = tree->ids[position];
    return tree->batch[ns_within(id, tree->count) ? id : 0];
}

/* How many positions have an item below `item`, or with `inclusive`, not above it. */
NS_INLINE int64_t ns_positions_before(const ns_tree *tree, int64_t item, bool inclusive) {
    int64_t low = 0, high = tree->count;
    while (low < high) {
        int64_t middle = (low + high) / 2, found = ns_item_of_position(tree, middle);
        if (found < item || (inclusive && found == item)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

NS_INLINE ns_range ns_range_of_item(const ns_tree *tree, int64_t item) {
    ns_range range = {0, tree->count};
    if (!tree->batch) return range;
    range.begin = ns_positions_before(tree, item, false);
    range.end = ns_positions_before(tree, item, true);
    return range;
}

/* The lowest level on which one family covers a range that is not empty. */
NS_INLINE int ns_top_level(ns_range range) {
    int bits = ns_bit_width((uint64_t)(range.begin ^ (range.end - 1)));
    return bits <= NS_LEAF_BITS ? 0 : (bits - NS_LEAF_BITS - 1) / NS_FAN_BITS;
}

/* A bit for each of `width` things from `first` that lies in [low, high]. Some of them do. */
NS_INLINE uint32_t ns_bits_within(int64_t low, int64_t high, int64_t first, int width) {
    return (2U << ns_min(high - first, width - 1)) - (1U << ns_max(low - first, 0));
}

NS_INLINE uint32_t ns_nodes_within(ns_range range, int level, int64_t family) {
    int bits = ns_node_bits(level);
    return ns_bits_within(range.begin >> bits, (range.end - 1) >> bits, family * NS_FAN, NS_FAN);
}

NS_INLINE uint32_t ns_points_within(ns_range range, int64_t leaf) {
    return ns_bits_within(range.begin, range.end - 1, leaf * NS_LEAF, NS_LEAF);
}

/* ---- Distances ----
 * A squared distance is summed over the axes in order, in the tree's type. Its key is its bits,
 * which compare as it does. Rounding is monotonic, so no point is nearer than its box. */

NS_INLINE int64_t ns_key_of_square(bool is_double, double square) {
    if (is_double) return (int64_t)ns_bits_of(square);
    return ns_bits_of_float(square < 0x1.ffffffp127 ? (float)square : INFINITY);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `scalar` is a type. */
#define NS_SUM_SQUARES(scalar, key_of)                                                             \
    do {                                                                                           \
        scalar sums[NS_LEAF] = {0};                                                                \
        for (int64_t axis = 0; axis < axes; axis++) {                                              \
            scalar x = ((const scalar *)row)[axis * row_step];                                     \
            const scalar *low = (const scalar *)values + first + axis * step;                      \
            for (int i = 0; i < count; i++) {                                                      \
                scalar nearest = side == 0 || x < low[i] ? low[i] : x;                             \
                if (side != 0 && x > low[side + i]) nearest = low[side + i];                       \
                sums[i] += (nearest - x) * (nearest - x);                                          \
            }                                                                                      \
        }                                                                                          \
        for (int i = 0; i < count; i++) keys[i] = (int64_t)key_of(sums[i]);                        \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

/* To `count` points side by side, or to boxes whose high sides are `side` further. */
NS_INLINE void ns_measure(const ns_tree *tree, const void *row, int64_t row_step,
                          const void *values, int64_t first, int64_t step, int64_t side, int count,
                          int64_t *keys) {
    int64_t axes = tree->axes;
    if (tree->is_double) {
        NS_SUM_SQUARES(double, ns_bits_of);
    } else {
        NS_SUM_SQUARES(float, ns_bits_of_float);
    }
}

/* The row's values are `row_step` apart, so that it may be a point of the tree itself. */
NS_INLINE void ns_measure_points(const ns_tree *tree, const void *row, int64_t row_step,
                                 int64_t position, int count, int64_t *keys) {
    ns_measure(tree, row, row_step, tree->coordinates, ns_coordinate_at(tree, position, 0), NS_LEAF,
               0, count, keys);
}

NS_INLINE void ns_measure_boxes(const ns_tree *tree, const void *row, int64_t row_step,
                                int64_t slot, int count, int64_t *keys) {
    ns_measure(tree, row, row_step, tree->boxes, ns_box_at(tree, slot, 0), NS_FAN,
               NS_FAN * tree->axes, count, keys);
}

NS_INLINE int64_t ns_key_of_point(const ns_tree *tree, const void *row, int64_t position) {
    int64_t key;
    ns_measure_points(tree, row, 1, position, 1, &key);
    return key;
}

#endif
