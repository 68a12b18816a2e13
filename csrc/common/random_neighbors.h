/* How a query picks k of the points in its reach at random. No rule here depends on the order of
 * the tree, which differs between back ends.
 *
 * Usually each point in reach draws a lot, and the smallest win. That reads them all, so a crowded
 * query instead tries random points from the cells of a grid around it, and keeps the first k
 * distinct ones that are in reach. If few of those points are, it gives up and draws lots. Neither
 * way tells one point in reach from another, so the subset is uniform. */
#ifndef NS_COMMON_RANDOM_NEIGHBORS_H
#define NS_COMMON_RANDOM_NEIGHBORS_H

#include "common/search.h"

/* `stream` is the query's own. */
NS_INLINE int64_t ns_lot(uint64_t stream, int64_t id) {
    return (int64_t)(ns_draw(stream, id) >> 1);
}

/* ---- The grid ----
 * It cuts the first three axes into cells that are a little wider than the reach, so a ball lies
 * within 27 cells. Cells are hashed into buckets. One that shares a bucket only wastes tries. */

/* NS_CROWDING times k points in reach make a crowd. NS_NEAR_SLOTS is a power of two. */
enum { NS_CROWDING = 8, NS_GRID_AXES = 3, NS_NEAR_CELLS = 27, NS_NEAR_SLOTS = 32 };

typedef struct {
    ns_matrix points;     /* As the search was given them. */
    const int64_t *batch; /* Or NULL. */
    int64_t k;
    int64_t least_crowd; /* A query is crowded if it has this many other points in reach. */
    double cell_size;
    /* A power of two. It is 0 if so few queries do not repay a grid, which then try all points. */
    int64_t buckets;
    int32_t *starts; /* [buckets + 1], each bucket's start in `ids`. */
    int32_t *ids;    /* [points], by bucket and then ascending. */
} ns_crowd_grid;

/* Without its arrays, which are needed only if there are buckets and a query is crowded. */
NS_INLINE ns_crowd_grid ns_plan_crowd_grid(ns_matrix points, const int64_t *batch, int64_t queries,
                                           double radius, int64_t k) {
    k = ns_min(k, points.rows);
    /* The margin covers all rounding. Smaller distances have squares that underflow. */
    double cell_size = 1.001 * (radius > 1e-18 ? radius : 1e-18);
    ns_crowd_grid grid = {points, batch, k, NS_CROWDING * k, cell_size, 0, NULL, NULL};
    if (queries * k >= points.rows / NS_CROWDING) {
        grid.buckets = ns_max((int64_t)1 << ns_bit_width((uint64_t)points.rows / 8), NS_NEAR_SLOTS);
    } else {
        /* From here on, tries among all points cost less than lots. */
        grid.least_crowd += (int64_t)sqrt((double)(k * points.rows));
    }
    return grid;
}

/* What a step along an axis adds to a cell's hash. Modulo NS_NEAR_SLOTS these are 1, 3 and 9, so no
 * two of the cells around a query share a bucket. */
NS_INLINE uint64_t ns_cell_stride(int64_t axis) {
    return axis == 0 ? 1 : axis == 1 ? 0x7f4a7c03 : 0x1ce4e5a9;
}

/* The bucket of a row of the points or the queries. */
NS_INLINE int64_t ns_bucket_of_row(const ns_crowd_grid *grid, ns_matrix pos, int64_t row,
                                   int64_t item) {
    uint64_t hash = ns_mix((uint64_t)item);
    for (int64_t axis = 0; axis < ns_min(pos.columns, NS_GRID_AXES); axis++) {
        double cell = ns_load_float(pos.data, pos.type, row * pos.columns + axis) / grid->cell_size;
        /* Further out, rounding would outgrow the margin. */
        cell = cell > -0x1p40 ? cell : -0x1p40;
        cell = cell < 0x1p40 ? cell : 0x1p40;
        hash += (uint64_t)(int64_t)floor(cell) * ns_cell_stride(axis);
    }
    return (int64_t)(hash & (uint64_t)(grid->buckets - 1));
}

NS_INLINE int64_t ns_bucket_of_point(const ns_crowd_grid *grid, int64_t id) {
    return ns_bucket_of_row(grid, grid->points, id, grid->batch ? grid->batch[id] : 0);
}

/* ---- A crowded query ---- */

typedef struct {
    const void *row;
    int64_t item, limit;
    int64_t skipped; /* The query's own id among the points, or -1. */
    uint64_t stream;
    /* The candidates are the near buckets' points, numbered through. For each bucket: the number of
     * its first candidate, and what to add to a number for its place in the grid's `ids`. */
    int32_t firsts[NS_NEAR_SLOTS], shifts[NS_NEAR_SLOTS];
    int64_t candidates, most_tries;
} ns_crowd;

/* Finds the candidates of a crowd whose other fields are set. */
NS_INLINE void ns_find_candidates(const ns_crowd_grid *grid, const ns_tree *tree, ns_crowd *crowd) {
    int64_t count = grid->points.rows;
    if (grid->buckets) {
        ns_matrix query = {crowd->row, tree->is_double ? NS_F64 : NS_F32, 1, tree->axes};
        uint64_t home = (uint64_t)ns_bucket_of_row(grid, query, 0, crowd->item);
        count = 0;
        for (int near = 0; near < NS_NEAR_CELLS; near++) {
            uint64_t hash = home + (uint64_t)(near % 3 - 1) * ns_cell_stride(0) +
                            (uint64_t)(near / 3 % 3 - 1) * ns_cell_stride(1) +
                            (uint64_t)(near / 9 - 1) * ns_cell_stride(2);
            const int32_t *bucket = grid->starts + (hash & (uint64_t)(grid->buckets - 1));
            crowd->firsts[near] = (int32_t)count;
            crowd->shifts[near] = (int32_t)(bucket[0] - count);
            count += bucket[1] - bucket[0];
        }
        for (int near = NS_NEAR_CELLS; near < NS_NEAR_SLOTS; near++)
            crowd->firsts[near] = INT32_MAX;
    }
    crowd->candidates = count;
    /* If so many fail, there are probably fewer points in reach than that to draw lots for. */
    crowd->most_tries = 2 * (int64_t)sqrt((double)(grid->k * count));
}

/* Whether a row of the input is within the limit, by the arithmetic of ns_key_of_point. */
NS_INLINE bool ns_is_in_reach(const ns_tree *tree, const ns_crowd *crowd, ns_matrix points,
                              int64_t id) {
    int64_t first = id * points.columns, key;
    if (!tree->is_double) {
        ns_measure(tree, crowd->row, 1, points.data, first, 1, 0, 1, &key);
        return key <= crowd->limit;
    }
    /* The points may be float32 still. */
    double sum = 0;
    for (int64_t axis = 0; axis < tree->axes; axis++) {
        double x = points.type == NS_F64 ? ((const double *)points.data)[first + axis]
                                         : ((const float *)points.data)[first + axis];
        double gap = x - ((const double *)crowd->row)[axis];
        sum += gap * gap;
    }
    return ns_bits_of(sum) <= (uint64_t)crowd->limit;
}

/* The id of the query's nth try if that is a neighbour, and otherwise -1. Tries count downwards in
 * the stream, so they share no draw with the lots. */
NS_INLINE int64_t ns_try_neighbor(const ns_crowd_grid *grid, const ns_tree *tree,
                                  const ns_crowd *crowd, int64_t nth) {
    int64_t id = ns_draw_below(crowd->stream, -1 - nth, crowd->candidates);
    if (grid->buckets) {
        int near = 0;
        for (int step = NS_NEAR_SLOTS / 2; step > 0; step /= 2) {
            near += step & -(crowd->firsts[near + step] <= id);
        }
        id = grid->ids[id + crowd->shifts[near]];
    }
    bool is_neighbor = ns_is_in_reach(tree, crowd, grid->points, id) & (id != crowd->skipped) &
                       (!grid->batch || grid->batch[id] == crowd->item);
    return is_neighbor ? id : -1;
}

#endif
