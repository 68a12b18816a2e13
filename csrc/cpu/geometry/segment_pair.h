/* All the work on one edge between segments, in loops that are written to vectorise. */
#ifndef NS_CPU_GEOMETRY_SEGMENT_PAIR_H
#define NS_CPU_GEOMETRY_SEGMENT_PAIR_H

#include "common/quickselect.h"
#include "common/subedges.h"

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

NS_INLINE ns_facing_box ns_facing_box_of(ns_side side, float depth) {
    ns_facing_box box = {INT32_MAX, INT32_MIN, INT32_MAX, INT32_MIN};
    for (int64_t i = 0; i < side.segment.count; i++) box = ns_widened(box, &side, i, depth);
    return box;
}

/* Lists the points in the box with their depths, and counts them. */
NS_INLINE int64_t ns_list_facing(ns_side side, float depth, ns_facing_box box) {
    enum { BLOCK = 64 };
    int64_t count = 0;
    for (int64_t first = 0; first < side.segment.count; first += BLOCK) {
        int32_t ranks[BLOCK];
        int size = (int)ns_min(BLOCK, side.segment.count - first);
        for (int i = 0; i < size; i++) ranks[i] = ns_rank_if_facing(&side, first + i, depth, box);
        for (int i = 0; i < size; i++) {
            side.words[count] = ns_word_of(ranks[i], first + i);
            count += ranks[i] != INT32_MAX;
        }
    }
    return count;
}

/* The `kept` shallowest points stay, in their order. */
NS_INLINE void ns_keep_shallowest(ns_side *side, int64_t kept, int64_t *spare) {
    int64_t *words = side->words, count = side->count;
    if (kept == count) return;
    memcpy(spare, words, (size_t)count * sizeof *spare);
    ns_sort_words(spare, count, kept, kept + 1);
    for (int64_t i = 0, at = 0, bound = spare[kept]; at < kept; i++) {
        int64_t word = words[i];
        words[at] = word;
        at += word < bound;
    }
    side->count = kept;
}

/* Sorts both sides along their first axes, so that the i-th points make a pair. */
NS_INLINE void ns_pair_up(ns_side *sides, ns_subedge_rules rules) {
    int64_t count = sides[0].count, first = INT64_MAX;
    ns_spread spreads[2];
    for (int end = 0; end < 2; end++) {
        const ns_side *side = &sides[end];
        ns_moments sums = {0};
        for (int64_t i = 0; i < count; i++) {
            ns_triple seen = ns_seen_by(side, side->words[i]);
            ns_add_point(&sums, seen.x, seen.y, seen.z);
        }
        spreads[end] = ns_spread_of(sums);
    }
    for (int end = 0; end < 2; end++) {
        const ns_side *side = &sides[end];
        ns_triple axis = spreads[rules.source_pc_sort ? 0 : end].axis;
        for (int64_t i = 0; i < count; i++)
            side->words[i] = ns_word_along(side, side->words[i], axis);
    }
    for (int64_t i = 0; i < count; i++) first = ns_min(first, sides[1].words[i]);
    if (ns_reverses(&sides[1], first, spreads, rules)) {
        for (int64_t i = 0; i < count; i++) sides[1].words[i] = ns_reversed(sides[1].words[i]);
    }
    for (int end = 0; end < 2; end++) ns_sort_words(sides[end].words, count, 0, count);
}

/* p and q are the anchors' numbers in their segments. `words` has two for each of their points. */
NS_INLINE void ns_describe_subedges(ns_segment source, ns_segment target, int64_t p, int64_t q,
                                    ns_subedge_rules rules, int64_t *words, float *out) {
    ns_side sides[2];
    ns_face_each_other(sides, source, target, p, q, words);
    float depth = ns_least_depth(rules);
    ns_facing_box box = {INT32_MIN, INT32_MAX, INT32_MIN, INT32_MAX};
    if (rules.bbox_filter) {
        box = ns_shared_box(ns_facing_box_of(sides[0], depth), ns_facing_box_of(sides[1], depth),
                            (float)rules.margin);
    }
    for (int end = 0; end < 2; end++) sides[end].count = ns_list_facing(sides[end], depth, box);
    int64_t kept = ns_min(ns_offer_of(sides[0].count, rules), ns_offer_of(sides[1].count, rules));
    for (int end = 0; end < 2; end++) {
        ns_keep_shallowest(&sides[end], kept, words + source.count + target.count);
    }
    if (kept > 1) ns_pair_up(sides, rules);

    ns_offset_sums sums = {0};
    for (int64_t i = 0; i < kept; i++) ns_add_offset(&sums, ns_offset_of_pair(sides, i));
    ns_triple mean = ns_mean_offset(sums, kept);
    ns_frame frame = ns_frame_of(mean);
    ns_square_sums squares = {0};
    for (int64_t i = 0; i < kept; i++) {
        ns_add_deviation(&squares, frame, ns_minus(ns_offset_of_pair(sides, i), mean));
    }
    ns_store_offsets(sums, squares, kept, out);
}

#endif
