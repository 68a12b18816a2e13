/* The rules of balls and hops. */
#ifndef NS_COMMON_NEIGHBORHOOD_H
#define NS_COMMON_NEIGHBORHOOD_H

#include "common/number.h"

NS_INLINE double ns_squared_distance(ns_matrix pos, int64_t axes, int64_t a, int64_t b) {
    double sum = 0;
    for (int64_t axis = 0; axis < axes; axis++) {
        double step = ns_load_float(pos.data, pos.type, a * pos.columns + axis) -
                      ns_load_float(pos.data, pos.type, b * pos.columns + axis);
        sum += step * step;
    }
    return sum;
}

/* What squared distances must stay under. A seed is in its ball, however small the radius. */
NS_INLINE double ns_squared_radius(ns_ball ball) {
    double square = ball.radius * ball.radius;
    return ball.radius > 0 && square == 0 ? ns_double_of(1) : square;
}

/* Whether ordering the nodes into a tree is quicker than a pass over them for each seed. */
NS_INLINE bool ns_has_many_seeds(ns_matrix pos, ns_ints seeds) {
    return seeds.count > 64 && seeds.count <= NS_MOST_POINTS && pos.rows <= NS_MOST_POINTS;
}

/* A node's state in a walk. The edges of an expanded node have been followed. */
enum { NS_UNREACHED = 0, NS_REACHED = 1, NS_EXPANDED = 3 };

NS_INLINE bool ns_walk_keeps(ns_walk walk, uint8_t source, uint8_t target) {
    if (!walk.directed) return source & target & NS_REACHED;
    return (walk.flow != NS_TARGET_TO_SOURCE && target == NS_EXPANDED) ||
           (walk.flow != NS_SOURCE_TO_TARGET && source == NS_EXPANDED);
}

/* The position of the last of `sorted` that is not above `value`, or 0 if all are. */
NS_INLINE int64_t ns_position_among(const int64_t *sorted, int64_t count, int64_t value) {
    int64_t low = 0;
    for (; count > 1; count -= count / 2) low += sorted[low + count / 2] <= value ? count / 2 : 0;
    return low;
}

/* Whether a state for each id would take more memory than renumbering the ids in use. */
NS_INLINE bool ns_ids_are_sparse(int64_t largest, int64_t mentions) {
    return largest / 3 > mentions + 4096;
}

#endif
