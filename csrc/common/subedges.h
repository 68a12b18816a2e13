/* Where two segments meet: their nearest points, and the offsets between their facing parts. These
 * are the rules for one point or one pair. cpu/geometry/segment_pair.h loops over them on one
 * thread, and cuda/geometry/subedges.cu in a team. Both add up floats in the order of the lists. */
#ifndef NS_COMMON_SUBEDGES_H
#define NS_COMMON_SUBEDGES_H

#include "common/edge_features.h"
#include "common/principal_axes.h"

typedef struct {
    const float *x, *y, *z;
    int64_t first, count;
} ns_segment;

/* It has no points if it is missing, or if its pointers are wrong. */
NS_INLINE ns_segment ns_segment_at(const float *axes, int64_t points, const int64_t *pointers,
                                   int64_t segments, int64_t number) {
    ns_segment segment = {axes, axes, axes, 0, 0};
    if (!ns_within(number, segments)) return segment;
    int64_t first = pointers[number], stop = pointers[number + 1];
    if (first < 0 || stop < first || stop > points) return segment;
    ns_segment found = {axes + first, axes + points + first, axes + 2 * points + first, first,
                        stop - first};
    return found;
}

NS_INLINE ns_triple ns_point_of(ns_segment segment, int64_t i) {
    ns_triple point = {segment.x[i], segment.y[i], segment.z[i]};
    return point;
}

NS_INLINE ns_triple ns_minus(ns_triple a, ns_triple b) {
    ns_triple gap = {a.x - b.x, a.y - b.y, a.z - b.z};
    return gap;
}

/* In the order of the floats. Integers, since their minima and maxima vectorise. */
NS_INLINE int32_t ns_rank_of(float value) {
    int32_t bits = (int32_t)ns_bits_of_float(ns_one_nan(value + 0.0F));
    return bits ^ (int32_t)((uint32_t)(bits >> 31) >> 1);
}

/* ---- Anchors ---- */

NS_INLINE int32_t ns_rank_of_gap(ns_segment segment, int64_t i, ns_triple to) {
    ns_triple gap = ns_minus(ns_point_of(segment, i), to);
    return (int32_t)ns_bits_of_float(ns_one_nan(ns_dot(gap, gap)));
}

/* A word has a rank above a point's number, so sorting words sorts the points by rank. */
NS_INLINE int64_t ns_word_of(int32_t rank, int64_t i) {
    return (int64_t)rank * ((int64_t)1 << 32) + i;
}

/* ---- Offsets ---- */

typedef struct {
    ns_triple a, b, c;
} ns_frame;

NS_INLINE ns_triple ns_unit_or(ns_triple v, float x, float y, float z) {
    ns_triple other = {x, y, z};
    v = ns_dot(v, v) > 0 ? v : other;
    float length = sqrtf(ns_dot(v, v));
    ns_triple unit = {v.x / length, v.y / length, v.z / length};
    return unit;
}

NS_INLINE ns_frame ns_frame_of(ns_triple v) {
    ns_triple a = ns_unit_or(v, 1, 0, 0), across = {a.y - a.z, a.z - a.x, a.x - a.y};
    ns_triple b = ns_unit_or(across, 2, 1, -1);
    ns_frame frame = {a, b, {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}};
    return frame;
}

NS_INLINE ns_triple ns_in_frame(ns_frame frame, ns_triple v) {
    ns_triple seen = {ns_dot(v, frame.a), ns_dot(v, frame.b), ns_dot(v, frame.c)};
    return seen;
}

/* One end of an edge. Its `count` words name the points that are still in play. */
typedef struct {
    ns_segment segment;
    ns_triple anchor;
    ns_frame frame;
    float away; /* The sign that makes the first coordinate grow away from the other end. */
    int64_t *words, count;
} ns_side;

typedef struct {
    int32_t low_b, high_b, low_c, high_c;
} ns_facing_box;

NS_INLINE ns_triple ns_seen_by(const ns_side *side, int64_t word) {
    return ns_in_frame(side->frame,
                       ns_minus(ns_point_of(side->segment, (uint32_t)word), side->anchor));
}

/* p and q are the anchors' numbers in their segments. `words` has room for both segments. */
NS_INLINE void ns_face_each_other(ns_side *sides, ns_segment source, ns_segment target, int64_t p,
                                  int64_t q, int64_t *words) {
    ns_frame frame = ns_frame_of(ns_minus(ns_point_of(target, q), ns_point_of(source, p)));
    ns_side own = {source, ns_point_of(source, p), frame, -1, words, 0};
    ns_side other = {target, ns_point_of(target, q), frame, 1, words + source.count, 0};
    sides[0] = own;
    sides[1] = other;
}

/* How far behind its anchor a point must lie to count. */
NS_INLINE float ns_least_depth(ns_subedge_rules rules) {
    return rules.halfspace_filter ? -(float)rules.margin : -INFINITY;
}

/* Widens the box to hold point i, if that is at least `depth` deep. */
NS_INLINE ns_facing_box ns_widened(ns_facing_box box, const ns_side *side, int64_t i, float depth) {
    ns_triple seen =
        ns_in_frame(side->frame, ns_minus(ns_point_of(side->segment, i), side->anchor));
    int32_t kept = -(int32_t)(seen.x * side->away >= depth);
    /* The anchor is at 0, so the others can count as it does. */
    int32_t b = ns_rank_of(seen.y) & kept, c = ns_rank_of(seen.z) & kept;
    box.low_b = b < box.low_b ? b : box.low_b;
    box.high_b = b > box.high_b ? b : box.high_b;
    box.low_c = c < box.low_c ? c : box.low_c;
    box.high_c = c > box.high_c ? c : box.high_c;
    return box;
}

NS_INLINE ns_facing_box ns_shared_box(ns_facing_box s, ns_facing_box t, float margin) {
    int64_t low = ns_rank_of(-margin), high = ns_rank_of(margin);
    ns_facing_box box = {(int32_t)ns_min(ns_max(s.low_b, t.low_b), low),
                         (int32_t)ns_max(ns_min(s.high_b, t.high_b), high),
                         (int32_t)ns_min(ns_max(s.low_c, t.low_c), low),
                         (int32_t)ns_max(ns_min(s.high_c, t.high_c), high)};
    return box;
}

/* The rank of point i by its depth, or INT32_MAX if it does not face the other end. */
NS_INLINE int32_t ns_rank_if_facing(const ns_side *side, int64_t i, float depth,
                                    ns_facing_box box) {
    ns_triple seen =
        ns_in_frame(side->frame, ns_minus(ns_point_of(side->segment, i), side->anchor));
    int32_t b = ns_rank_of(seen.y), c = ns_rank_of(seen.z), rank = ns_rank_of(seen.x * side->away);
    bool is_kept = (seen.x * side->away >= depth) & (b >= box.low_b) & (b <= box.high_b) &
                   (c >= box.low_c) & (c <= box.high_c);
    return is_kept ? rank : INT32_MAX;
}

NS_INLINE int64_t ns_offer_of(int64_t count, ns_subedge_rules rules) {
    return ns_min(count, ns_max(rules.se_min, (int64_t)((float)count * (float)rules.se_ratio)));
}

/* The centre of a side's points, and the direction in which they spread most. */
typedef struct {
    ns_triple centre, axis;
} ns_spread;

NS_INLINE ns_spread ns_spread_of(ns_moments sums) {
    ns_axes axes = ns_principal_axes(sums);
    const double *v = axes.vectors[0];
    double sign = 2 * v[2] >= v[0] ? 1 : -1;
    ns_spread spread = {
        {(float)(sums.x / sums.count), (float)(sums.y / sums.count), (float)(sums.z / sums.count)},
        {(float)(sign * v[0]), (float)(sign * v[1]), (float)(sign * v[2])}};
    return spread;
}

NS_INLINE int64_t ns_word_along(const ns_side *side, int64_t word, ns_triple axis) {
    return ns_word_of(ns_rank_of(ns_dot(ns_seen_by(side, word), axis)), (uint32_t)word);
}

/* Whether the target's points are paired in reverse. `first` is the least of its words. */
NS_INLINE bool ns_reverses(const ns_side *target, int64_t first, const ns_spread *spreads,
                           ns_subedge_rules rules) {
    ns_triple toward =
        ns_unit_or(ns_minus(ns_seen_by(target, first), spreads[0].centre), NAN, NAN, NAN);
    return !rules.source_pc_sort && rules.target_pc_flip &&
           ns_dot(spreads[0].axis, spreads[1].axis) <= ns_dot(spreads[0].axis, toward);
}

NS_INLINE int64_t ns_reversed(int64_t word) { return word ^ ~(int64_t)UINT32_MAX; }

NS_INLINE ns_triple ns_offset_of_pair(const ns_side *sides, int64_t i) {
    return ns_minus(ns_point_of(sides[1].segment, (uint32_t)sides[1].words[i]),
                    ns_point_of(sides[0].segment, (uint32_t)sides[0].words[i]));
}

typedef struct {
    double x, y, z, length;
} ns_offset_sums;

NS_INLINE void ns_add_offset(ns_offset_sums *sums, ns_triple offset) {
    sums->x += offset.x;
    sums->y += offset.y;
    sums->z += offset.z;
    sums->length += sqrtf(ns_dot(offset, offset));
}

NS_INLINE ns_triple ns_mean_offset(ns_offset_sums sums, int64_t pairs) {
    double count = (double)pairs;
    ns_triple mean = {(float)(sums.x / count), (float)(sums.y / count), (float)(sums.z / count)};
    return mean;
}

/* Of the offsets' deviations, along the axes of their mean's frame. */
typedef struct {
    double along[3];
} ns_square_sums;

NS_INLINE void ns_add_deviation(ns_square_sums *sums, ns_frame frame, ns_triple deviation) {
    ns_triple seen = ns_in_frame(frame, deviation);
    sums->along[0] += seen.x * seen.x;
    sums->along[1] += seen.y * seen.y;
    sums->along[2] += seen.z * seen.z;
}

NS_INLINE void ns_store_offsets(ns_offset_sums sums, ns_square_sums squares, int64_t pairs,
                                float *out) {
    double count = (double)pairs, totals[3] = {sums.x, sums.y, sums.z};
    for (int i = 0; i < 3; i++) {
        double deviation = sqrt(squares.along[i] / (count > 1 ? count - 1 : 1));
        ns_store_float(out, NS_F32, i, totals[i] / count);
        ns_store_float(out, NS_F32, 3 + i, deviation > 2 ? 2 : deviation);
    }
    ns_store_float(out, NS_F32, 6, sqrt(sums.length / count));
}

#endif
