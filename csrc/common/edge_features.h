/* The features of one edge, from its offset and its two ends. */
#ifndef NS_COMMON_EDGE_FEATURES_H
#define NS_COMMON_EDGE_FEATURES_H

#include "common/number.h"

enum { NS_MOST_EDGE_COLUMNS = 18 };

typedef struct {
    float x, y, z;
} ns_triple;

/* A row being written, and that of the reversed edge. Either may be NULL. */
typedef struct {
    float *forward, *backward;
} ns_edge_rows;

NS_INLINE ns_triple ns_triple_at(const float *values) {
    ns_triple v = {values[0], values[1], values[2]};
    return v;
}

NS_INLINE float ns_dot(ns_triple a, ns_triple b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

/* NaN counts as 0. */
NS_INLINE float ns_clipped(float value) {
    value = value == value ? value : 0;
    value = value < 1 ? value : 1;
    return value > -1 ? value : -1;
}

NS_INLINE ns_triple ns_direction_of(ns_triple v, float length) {
    ns_triple unit = {ns_clipped(v.x / length), ns_clipped(v.y / length), ns_clipped(v.z / length)};
    return unit;
}

NS_INLINE void ns_put_feature(ns_edge_rows rows, int column, float forward, float backward) {
    if (column < 0) return;
    if (rows.forward) rows.forward[column] = forward;
    if (rows.backward) rows.backward[column] = backward;
}

NS_INLINE void ns_put_triple(ns_edge_rows rows, int column, ns_triple v, float reversal) {
    if (column < 0) return;
    ns_put_feature(rows, column, v.x, v.x * reversal);
    ns_put_feature(rows, column + 1, v.y, v.y * reversal);
    ns_put_feature(rows, column + 2, v.z, v.z * reversal);
}

NS_INLINE float ns_gap_along(ns_matrix from, int64_t i, ns_matrix to, int64_t j) {
    if (from.type == NS_F32) return ((const float *)to.data)[j] - ((const float *)from.data)[i];
    return (float)(((const double *)to.data)[j] - ((const double *)from.data)[i]);
}

/* From node i to node j. */
NS_INLINE ns_triple ns_centroid_gap(const ns_edge_inputs *in, int64_t i, int64_t j) {
    ns_matrix from = in->sources.pos, to = in->targets.pos;
    ns_triple gap = {ns_gap_along(from, 3 * i, to, 3 * j),
                     ns_gap_along(from, 3 * i + 1, to, 3 * j + 1),
                     ns_gap_along(from, 3 * i + 2, to, 3 * j + 2)};
    return gap;
}

/* The roots and quotients, which are most of the work. They stand apart so that they vectorise. */
typedef struct {
    ns_triple offset_direction, centroid_direction;
    float centroid_distance;
} ns_edge_shape;

NS_INLINE ns_edge_shape ns_shape_of(ns_triple offset, ns_triple gap) {
    float length = sqrtf(ns_dot(gap, gap));
    ns_edge_shape shape = {ns_direction_of(offset, sqrtf(ns_dot(offset, offset))),
                           ns_direction_of(gap, length), sqrtf(length)};
    return shape;
}

NS_INLINE ns_edge_shape ns_shape_of_edge(const ns_edge_inputs *in, int64_t edge, int64_t i,
                                         int64_t j) {
    ns_triple none = {0, 0, 0};
    return ns_shape_of(in->offsets ? ns_triple_at(in->offsets + 7 * edge) : none,
                       in->sources.pos.data ? ns_centroid_gap(in, i, j) : none);
}

NS_INLINE void ns_put_angles(ns_edge_rows rows, const ns_edge_inputs *in, ns_triple along,
                             ns_triple at_source, ns_triple at_target) {
    const int *column = in->column;
    float source = fabsf(ns_dot(along, at_source)), target = fabsf(ns_dot(along, at_target));
    float between = fabsf(ns_dot(at_source, at_target));
    bool swaps = in->kind == NS_MIRRORED;
    ns_put_feature(rows, column[NS_SOURCE_ANGLE], source, swaps ? target : source);
    ns_put_feature(rows, column[NS_TARGET_ANGLE], target, swaps ? source : target);
    ns_put_feature(rows, column[NS_NORMAL_ANGLE], between, between);
}

/* Of an edge from i to j. The caller then passes each value through ns_one_nan. */
NS_INLINE void ns_put_edge_features(ns_edge_rows rows, const ns_edge_inputs *in, int64_t edge,
                                    int64_t i, int64_t j, ns_edge_shape shape) {
    const int *column = in->column;
    if (in->offsets) {
        const float *given = in->offsets + 7 * edge;
        ns_put_triple(rows, column[NS_MEAN_OFFSET], ns_triple_at(given), -1);
        ns_put_triple(rows, column[NS_OFFSET_DEVIATION], ns_triple_at(given + 3), 1);
        ns_put_feature(rows, column[NS_MEAN_DISTANCE], given[6], given[6]);
    }
    if (in->sources.normal) {
        ns_put_angles(rows, in, shape.offset_direction, ns_triple_at(in->sources.normal + 3 * i),
                      ns_triple_at(in->targets.normal + 3 * j));
    }
    for (int log = 0; log < 4; log++) {
        if (column[NS_FIRST_LOG + log] < 0) continue;
        float excess = in->sources.logs[log][i] - in->targets.logs[log][j];
        excess = in->kind == NS_UPWARD ? -excess : excess;
        ns_put_feature(rows, column[NS_FIRST_LOG + log], excess, -excess);
    }
    ns_put_triple(rows, column[NS_CENTROID_DIRECTION], shape.centroid_direction, -1);
    ns_put_feature(rows, column[NS_CENTROID_DISTANCE], shape.centroid_distance,
                   shape.centroid_distance);
}

NS_INLINE int64_t ns_directed_edges(const ns_edge_inputs *in) {
    return in->edges.source.count * (in->kind == NS_UPWARD ? 1 : 2);
}

#endif
