/* Where two segments meet: their nearest points, and the offsets between their facing parts. One
 * thread does all of an edge, in loops that are written to vectorise. */
#ifndef NS_COMMON_SUBEDGES_H
#define NS_COMMON_SUBEDGES_H

#include "common/edge_features.h"
#include "common/principal_axes.h"
#include "common/random.h"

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

NS_INLINE int64_t ns_nearest_in(ns_segment segment, ns_triple to) {
    enum { BLOCK = 64 };
    int32_t best = INT32_MAX;
    int64_t at = 0;
    for (int64_t first = 0; first < segment.count; first += BLOCK) {
        int32_t least = INT32_MAX;
        for (int64_t i = first; i < ns_min(first + BLOCK, segment.count); i++) {
            int32_t rank = ns_rank_of_gap(segment, i, to);
            least = rank < least ? rank : least;
        }
        at = least < best ? first : at;
        best = least < best ? least : best;
    }
    while (ns_rank_of_gap(segment, at, to) != best) at++;
    return at;
}

/* `start` is the source's mean. The anchors are positions among all points. */
NS_INLINE void ns_find_anchors(ns_segment source, ns_segment target, ns_triple start,
                               int64_t cycles, int64_t *own, int64_t *other) {
    int64_t p = -1, q = -1;
    for (int64_t cycle = 0; cycle < cycles; cycle++) {
        int64_t next = ns_nearest_in(target, p < 0 ? start : ns_point_of(source, p));
        if (next == q) break;
        q = next;
        next = ns_nearest_in(source, ns_point_of(target, q));
        if (next == p) break;
        p = next;
    }
    *own = source.first + p;
    *other = target.first + q;
}

/* ---- Sorting points by a rank, as words with the rank above the point's number ---- */

NS_INLINE int64_t ns_word_of(int32_t rank, int64_t i) {
    return (int64_t)rank * ((int64_t)1 << 32) + i;
}

NS_INLINE void ns_order_two(int64_t *a, int64_t *b) {
    int64_t low = ns_min(*a, *b);
    *b = ns_max(*a, *b);
    *a = low;
}

/* Quicksort without a branch in its inner loop. It leaves alone the parts that are outside
 * [low, high), so it selects too. */
NS_INLINE void ns_sort_words(int64_t *words, int64_t count, int64_t low, int64_t high) {
    enum { SHORT_RUN = 8 };
    int32_t begins[32] = {0}, ends[32] = {(int32_t)count};
    for (int size = 1; size > 0;) {
        int64_t begin = begins[--size], end = ends[size];
        if (end <= low || begin >= high) continue;
        if (end - begin <= SHORT_RUN) {
            for (int64_t i = begin + 1; i < end; i++) {
                for (int64_t j = i; j > begin; j--) ns_order_two(&words[j - 1], &words[j]);
            }
            continue;
        }
        /* The median of three that are drawn, as scans are full of patterns, ends up last. */
        uint64_t drawn = ns_mix((uint64_t)words[begin]), third = (uint64_t)(end - begin - 1) / 2;
        int64_t *a = &words[begin + (int64_t)((drawn >> 32) * third >> 32)],
                *last = &words[end - 1];
        int64_t *b = &words[end - 2 - (int64_t)((drawn & UINT32_MAX) * third >> 32)];
        ns_order_two(a, last);
        ns_order_two(last, b);
        ns_order_two(a, last);
        int64_t pivot = *last, below = begin;
        for (int64_t i = begin; i < end; i++) {
            int64_t word = words[i];
            words[i] = words[below];
            words[below] = word;
            below += word < pivot;
        }
        /* The smaller part goes on top, which bounds the stack. */
        int front = below - begin < end - below;
        begins[size + front] = (int32_t)begin;
        ends[size + front] = (int32_t)below;
        begins[size + 1 - front] = (int32_t)below + 1;
        ends[size + 1 - front] = (int32_t)end;
        size += 2;
    }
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
} ns_window;

NS_INLINE ns_triple ns_seen_from(const ns_side *side, int64_t word) {
    return ns_in_frame(side->frame,
                       ns_minus(ns_point_of(side->segment, (uint32_t)word), side->anchor));
}

/* Of the points that are at least `depth` deep. */
NS_INLINE ns_window ns_window_of(ns_side side, float depth) {
    ns_window window = {INT32_MAX, INT32_MIN, INT32_MAX, INT32_MIN};
    for (int64_t i = 0; i < side.segment.count; i++) {
        ns_triple seen =
            ns_in_frame(side.frame, ns_minus(ns_point_of(side.segment, i), side.anchor));
        int32_t kept = -(int32_t)(seen.x * side.away >= depth);
        /* The anchor is at 0, so the others can count as it does. */
        int32_t b = ns_rank_of(seen.y) & kept, c = ns_rank_of(seen.z) & kept;
        window.low_b = b < window.low_b ? b : window.low_b;
        window.high_b = b > window.high_b ? b : window.high_b;
        window.low_c = c < window.low_c ? c : window.low_c;
        window.high_c = c > window.high_c ? c : window.high_c;
    }
    return window;
}

NS_INLINE ns_window ns_shared_window(ns_window s, ns_window t, float margin) {
    int64_t low = ns_rank_of(-margin), high = ns_rank_of(margin);
    ns_window window = {(int32_t)ns_min(ns_max(s.low_b, t.low_b), low),
                        (int32_t)ns_max(ns_min(s.high_b, t.high_b), high),
                        (int32_t)ns_min(ns_max(s.low_c, t.low_c), low),
                        (int32_t)ns_max(ns_min(s.high_c, t.high_c), high)};
    return window;
}

/* Lists the points in the window by their depth, and counts them. */
NS_INLINE int64_t ns_list_facing(ns_side side, float depth, ns_window window) {
    enum { BLOCK = 64 };
    int64_t count = 0;
    for (int64_t first = 0; first < side.segment.count; first += BLOCK) {
        int32_t ranks[BLOCK];
        int size = (int)ns_min(BLOCK, side.segment.count - first);
        for (int i = 0; i < size; i++) {
            ns_triple point = ns_point_of(side.segment, first + i);
            ns_triple seen = ns_in_frame(side.frame, ns_minus(point, side.anchor));
            int32_t b = ns_rank_of(seen.y), c = ns_rank_of(seen.z),
                    rank = ns_rank_of(seen.x * side.away);
            bool is_kept = (seen.x * side.away >= depth) & (b >= window.low_b) &
                           (b <= window.high_b) & (c >= window.low_c) & (c <= window.high_c);
            ranks[i] = is_kept ? rank : INT32_MAX;
        }
        for (int i = 0; i < size; i++) {
            side.words[count] = ns_word_of(ranks[i], first + i);
            count += ranks[i] != INT32_MAX;
        }
    }
    return count;
}

NS_INLINE int64_t ns_offer_of(int64_t count, ns_subedge_rules rules) {
    return ns_min(count, ns_max(rules.se_min, (int64_t)((float)count * (float)rules.se_ratio)));
}

NS_INLINE ns_triple ns_first_axis(const ns_side *side, ns_triple *mean) {
    ns_moments sums = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0};
    for (int64_t i = 0; i < side->count; i++) {
        ns_triple seen = ns_seen_from(side, side->words[i]);
        ns_add_point(&sums, seen.x, seen.y, seen.z);
    }
    ns_axes axes = ns_principal_axes(sums);
    const double *v = axes.vectors[0];
    double sign = 2 * v[2] >= v[0] ? 1 : -1;
    ns_triple axis = {(float)(sign * v[0]), (float)(sign * v[1]), (float)(sign * v[2])};
    ns_triple centre = {(float)(sums.x / sums.count), (float)(sums.y / sums.count),
                        (float)(sums.z / sums.count)};
    *mean = centre;
    return axis;
}

/* Gives the first word. */
NS_INLINE int64_t ns_rank_along(const ns_side *side, ns_triple axis) {
    int64_t least = INT64_MAX;
    for (int64_t i = 0; i < side->count; i++) {
        int64_t point = (uint32_t)side->words[i];
        side->words[i] = ns_word_of(ns_rank_of(ns_dot(ns_seen_from(side, point), axis)), point);
        least = ns_min(least, side->words[i]);
    }
    return least;
}

NS_INLINE void ns_pair_up(ns_side *sides, ns_subedge_rules rules) {
    ns_triple means[2], axes[2];
    for (int i = 0; i < 2; i++) axes[i] = ns_first_axis(&sides[i], &means[i]);
    ns_rank_along(&sides[0], axes[0]);
    int64_t first = ns_rank_along(&sides[1], axes[rules.source_pc_sort ? 0 : 1]);
    ns_triple toward =
        ns_unit_or(ns_minus(ns_seen_from(&sides[1], first), means[0]), NAN, NAN, NAN);
    if (!rules.source_pc_sort && rules.target_pc_flip &&
        ns_dot(axes[0], axes[1]) <= ns_dot(axes[0], toward)) {
        for (int64_t i = 0; i < sides[1].count; i++) sides[1].words[i] ^= ~(int64_t)UINT32_MAX;
    }
    for (int i = 0; i < 2; i++) ns_sort_words(sides[i].words, sides[i].count, 0, sides[i].count);
}

NS_INLINE ns_triple ns_offset_of_pair(const ns_side *sides, int64_t i) {
    return ns_minus(ns_point_of(sides[1].segment, (uint32_t)sides[1].words[i]),
                    ns_point_of(sides[0].segment, (uint32_t)sides[0].words[i]));
}

NS_INLINE void ns_store_offsets(const ns_side *sides, float *out) {
    double sums[3] = {0, 0, 0}, squares[3] = {0, 0, 0}, lengths = 0, count = (double)sides[0].count;
    for (int64_t i = 0; i < sides[0].count; i++) {
        ns_triple offset = ns_offset_of_pair(sides, i);
        sums[0] += offset.x;
        sums[1] += offset.y;
        sums[2] += offset.z;
        lengths += sqrtf(ns_dot(offset, offset));
    }
    ns_triple mean = {(float)(sums[0] / count), (float)(sums[1] / count), (float)(sums[2] / count)};
    ns_frame frame = ns_frame_of(mean);
    for (int64_t i = 0; i < sides[0].count; i++) {
        ns_triple seen = ns_in_frame(frame, ns_minus(ns_offset_of_pair(sides, i), mean));
        squares[0] += seen.x * seen.x;
        squares[1] += seen.y * seen.y;
        squares[2] += seen.z * seen.z;
    }
    for (int i = 0; i < 3; i++) {
        double deviation = sqrt(squares[i] / (count > 1 ? count - 1 : 1));
        ns_store_real(out, NS_F32, i, sums[i] / count);
        ns_store_real(out, NS_F32, 3 + i, deviation > 2 ? 2 : deviation);
    }
    ns_store_real(out, NS_F32, 6, sqrt(lengths / count));
}

/* p and q are the anchors' numbers in their segments. `words` has room for both segments. */
NS_INLINE void ns_describe_subedges(ns_segment source, ns_segment target, int64_t p, int64_t q,
                                    ns_subedge_rules rules, int64_t *words, float *out) {
    ns_frame frame = ns_frame_of(ns_minus(ns_point_of(target, q), ns_point_of(source, p)));
    ns_side sides[2] = {{source, ns_point_of(source, p), frame, -1, words, 0},
                        {target, ns_point_of(target, q), frame, 1, words + source.count, 0}};
    float depth = rules.halfspace_filter ? -(float)rules.margin : -INFINITY;
    ns_window window = {INT32_MIN, INT32_MAX, INT32_MIN, INT32_MAX};
    if (rules.bbox_filter) {
        window = ns_shared_window(ns_window_of(sides[0], depth), ns_window_of(sides[1], depth),
                                  (float)rules.margin);
    }
    for (int i = 0; i < 2; i++) sides[i].count = ns_list_facing(sides[i], depth, window);
    int64_t kept = ns_min(ns_offer_of(sides[0].count, rules), ns_offer_of(sides[1].count, rules));
    for (int i = 0; i < 2; i++) {
        ns_sort_words(sides[i].words, sides[i].count, kept, kept + 1);
        sides[i].count = kept;
    }
    if (kept > 1) ns_pair_up(sides, rules);
    ns_store_offsets(sides, out);
}

#endif
