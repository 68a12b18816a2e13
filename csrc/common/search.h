/* The rules of neighbour searches and of farthest point sampling. */
#ifndef NS_COMMON_SEARCH_H
#define NS_COMMON_SEARCH_H

#include "common/errors.h"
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

/* Whether the search is to have its points in spatial order. A kept tree has paid for that. */
NS_INLINE bool ns_repays_order(ns_search search) {
    ns_matrix queries = ns_queries_of(search).pos;
    return queries.columns <= NS_MOST_INDEXED_AXES &&
           (queries.rows > NS_FEW_QUERIES || search.tree.data);
}

/* Opens the search's kept tree. `block` and `batch` are where the back end reads them. */
static inline ns_status ns_open_tree(ns_context *context, ns_search search, const char *block,
                                     const int64_t *batch, ns_tree *tree) {
    ns_matrix pos = search.points.pos;
    *tree = ns_plan_tree(pos.rows, pos.columns, pos.type == NS_F64);
    int64_t bytes = ns_layout_of(tree).end;
    if (search.tree.rows != bytes) {
        return NS_FAIL(context, NS_BAD_VALUE,
                       "tree has %" PRId64 " bytes, but a tree of these points has %" PRId64,
                       search.tree.rows, bytes);
    }
    ns_lay_out_tree(tree, (char *)block);
    tree->batch = batch;
    return NS_OK;
}

/* How many of an item's points farthest point sampling takes. */
NS_INLINE int64_t ns_picks_of(ns_picks picks, double ratio, int64_t size) {
    if (picks.ratio_count == 0) return ns_min(picks.count, size);
    if (picks.are_counts) return ratio < (double)size ? (int64_t)ratio : size;
    /* In float32, as torch_cluster has it: a tenth of 100 would otherwise be 11. */
    return ratio >= 1 ? size : ns_min((int64_t)ceilf((float)size * (float)ratio), size);
}

/* The rank of the first among the item's points. */
NS_INLINE int64_t ns_first_pick(ns_picks picks, int64_t item, int64_t size) {
    return picks.starts_at_random ? ns_draw_below(ns_stream(picks.seed, item), 0, size) : 0;
}

#endif
