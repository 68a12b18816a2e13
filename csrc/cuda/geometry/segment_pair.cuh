// All the work on one edge between segments, by a team. It follows cpu/geometry/segment_pair.h.
#pragma once

#include "common/subedges.h"
#include "cuda/primitives/team_sort.cuh"

namespace NS_NAMESPACE {

// In shared memory: the two ends, and the terms of sums that must be added in order.
template <typename Workers> struct PairRoom {
    static constexpr int kMostSums = sizeof(ns_moments) / sizeof(double);

    ns_side sides[2];
    ns_spread spreads[2];
    double terms[kMostSums][Workers::kSize + 1];
};

template <typename Workers> struct PairTeam {
    static constexpr int kSize = Workers::kSize;
    Workers team;

    // Runs body(i) for each i below `count`. A thread gets the same i in every such loop.
    template <typename Body> NS_DEVICE void for_each(int64_t count, Body body) const {
        team.each([&](int rank) {
            for (int64_t i = rank; i < count; i += kSize) body(i);
        });
    }

    // The least of word_of(i), or INT64_MAX of none.
    template <typename Word> NS_DEVICE int64_t least_word(int64_t count, Word word_of) const {
        return ns_integer_of_key(team.least([&](int rank) {
            int64_t least = INT64_MAX;
            for (int64_t i = rank; i < count; i += kSize) least = ns_min(least, word_of(i));
            return ns_key_of_integer(least);
        }));
    }

    // One thread runs `body`, and then all see what it has stored.
    template <typename Body> NS_DEVICE void once(Body body) const {
        team.meet();
        for_each(1, [&](int64_t) { body(); });
        team.meet();
    }

    // Lists those of word_of(0), word_of(1) and so on that are below `bound`, in order.
    template <typename Word>
    NS_DEVICE int64_t list_below(int64_t bound, int64_t count, int64_t *out, Word word_of) const {
        int64_t listed = 0;
        for (int64_t first = 0; first < count; first += kSize) {
            PerThread<int64_t, kSize> words;
            listed += team.compact(
                [&](int rank) {
                    words[rank] = first + rank < count ? word_of(first + rank) : bound;
                    return words[rank] < bound;
                },
                [&](int rank, int nth) { out[listed + nth] = words[rank]; });
        }
        team.meet();
        return listed;
    }

    // What add(&sums, i) for i = 0, 1 and so on makes of zeros, with the bits of that plain loop.
    // The team computes the terms, and one thread for each double of `Sums` adds them.
    template <typename Sums, typename Add>
    NS_DEVICE Sums add_in_order(PairRoom<Workers> &room, int64_t count, Add add) const {
        constexpr int kSums = sizeof(Sums) / sizeof(double);
        double values[kSums];
        PerThread<double, kSize> totals{};
        for (int64_t first = 0; first < count; first += kSize) {
            int size = static_cast<int>(ns_min(kSize, count - first));
            team.meet();
            for_each(size, [&](int64_t i) {
                Sums one{};
                add(&one, first + i);
                memcpy(values, &one, sizeof one);
                for (int sum = 0; sum < kSums; sum++) room.terms[sum][i] = values[sum];
            });
            team.meet();
            team.each([&](int sum) {
                for (int i = 0; sum < kSums && i < size; i++) totals[sum] += room.terms[sum][i];
            });
        }
        team.meet();
        team.each([&](int sum) {
            if (sum < kSums) room.terms[sum][kSize] = totals[sum];
        });
        team.meet();
        for (int sum = 0; sum < kSums; sum++) values[sum] = room.terms[sum][kSize];
        Sums sums;
        memcpy(&sums, values, sizeof sums);
        return sums;
    }

    NS_DEVICE int64_t nearest_in(ns_segment segment, ns_triple to) const {
        return static_cast<uint32_t>(least_word(segment.count, [&](int64_t i) {
            return ns_word_of(ns_rank_of_gap(segment, i, to), i);
        }));
    }

    // `start` is the source's mean. The anchors are positions among all points.
    NS_DEVICE void find_anchors(ns_segment source, ns_segment target, ns_triple start,
                                int64_t cycles, int64_t *own, int64_t *other) const {
        int64_t p = -1, q = -1;
        for (int64_t cycle = 0; cycle < cycles; cycle++) {
            int64_t next = nearest_in(target, p < 0 ? start : ns_point_of(source, p));
            if (next == q) break;
            q = next;
            next = nearest_in(source, ns_point_of(target, q));
            if (next == p) break;
            p = next;
        }
        for_each(1, [&](int64_t) {
            *own = source.first + p;
            *other = target.first + q;
        });
    }

    NS_DEVICE ns_facing_box box_of(ns_side side, float depth) const {
        PerThread<ns_facing_box, kSize> boxes;
        team.each([&](int rank) { boxes[rank] = {INT32_MAX, INT32_MIN, INT32_MAX, INT32_MIN}; });
        for_each(side.segment.count, [&](int64_t i) {
            ns_facing_box &own = boxes[static_cast<int>(i % kSize)];
            own = ns_widened(own, &side, i, depth);
        });
        // The flipped bits turn the least or the greatest signed value into the least unsigned one.
        auto extreme = [&](int32_t ns_facing_box::*bound, uint32_t flipped) {
            auto key_of = [&](int rank) { return uint32_t(boxes[rank].*bound) ^ flipped; };
            return static_cast<int32_t>(team.least(key_of) ^ flipped);
        };
        constexpr uint32_t kLeast = 1U << 31, kGreatest = ~kLeast;
        return {extreme(&ns_facing_box::low_b, kLeast), extreme(&ns_facing_box::high_b, kGreatest),
                extreme(&ns_facing_box::low_c, kLeast), extreme(&ns_facing_box::high_c, kGreatest)};
    }

    // The `kept` least of the distinct words stay, in their order. Their bound is found bit by bit.
    NS_DEVICE void keep_least(int64_t *words, int64_t count, int64_t kept) const {
        uint64_t bound = 0;
        int64_t below = count;
        for (uint64_t bit = NS_SIGN_BIT; below != kept; bit >>= 1) {
            int64_t tried = ns_integer_of_key(bound | bit);
            below = team.sum([&](int rank) {
                int own = 0;
                for (int64_t i = rank; i < count; i += kSize) own += words[i] < tried;
                return own;
            });
            if (below <= kept) bound |= bit;
        }
        if (kept < count) {
            list_below(ns_integer_of_key(bound), count, words, [&](int64_t i) { return words[i]; });
        }
    }

    NS_DEVICE void pair_up(PairRoom<Workers> &room, int64_t count, ns_subedge_rules rules) const {
        PerThread<ns_moments, kSize> moments;
        NS_KEEP_LOOP
        for (int end = 0; end < 2; end++) {
            const ns_side &side = room.sides[end];
            auto sums = add_in_order<ns_moments>(room, count, [&](ns_moments *to, int64_t i) {
                ns_triple seen = ns_seen_by(&side, side.words[i]);
                ns_add_point(to, seen.x, seen.y, seen.z);
            });
            team.each([&](int rank) {
                if (rank == end) moments[rank] = sums;
            });
        }
        team.each([&](int end) {
            if (end < 2) room.spreads[end] = ns_spread_of(moments[end]);
        });
        team.meet();
        NS_KEEP_LOOP
        for (int end = 0; end < 2; end++) {
            const ns_side &side = room.sides[end];
            int64_t *words = side.words;
            ns_triple axis = room.spreads[rules.source_pc_sort ? 0 : end].axis;
            int64_t first = least_word(
                count, [&](int64_t i) { return words[i] = ns_word_along(&side, words[i], axis); });
            if (end == 1 && ns_reverses(&side, first, room.spreads, rules)) {
                for_each(count, [&](int64_t i) { words[i] = ns_reversed(words[i]); });
            }
            sort_in_team(team, Span<int64_t>{words, count});
        }
    }

    // p and q are the anchors' numbers in their segments. `words` has room for both segments.
    NS_DEVICE void describe(PairRoom<Workers> &room, ns_segment source, ns_segment target,
                            int64_t p, int64_t q, ns_subedge_rules rules, int64_t *words,
                            float *out) const {
        ns_side *sides = room.sides;
        once([&] { ns_face_each_other(sides, source, target, p, q, words); });
        float depth = ns_least_depth(rules);
        ns_facing_box box{INT32_MIN, INT32_MAX, INT32_MIN, INT32_MAX};
        if (rules.bbox_filter) {
            ns_facing_box own = box_of(sides[0], depth), other = box_of(sides[1], depth);
            box = ns_shared_box(own, other, static_cast<float>(rules.margin));
        }
        auto list_facing = [&](ns_side side) {
            return list_below(
                ns_word_of(INT32_MAX, 0), side.segment.count, side.words,
                [&](int64_t i) { return ns_word_of(ns_rank_if_facing(&side, i, depth, box), i); });
        };
        int64_t own = list_facing(sides[0]), other = list_facing(sides[1]);
        int64_t kept = ns_min(ns_offer_of(own, rules), ns_offer_of(other, rules));
        keep_least(sides[0].words, own, kept);
        keep_least(sides[1].words, other, kept);
        if (kept > 1) pair_up(room, kept, rules);

        auto sums = add_in_order<ns_offset_sums>(room, kept, [&](ns_offset_sums *to, int64_t i) {
            ns_add_offset(to, ns_offset_of_pair(sides, i));
        });
        ns_triple mean = ns_mean_offset(sums, kept);
        ns_frame frame = ns_frame_of(mean);
        auto squares = add_in_order<ns_square_sums>(room, kept, [&](ns_square_sums *to, int64_t i) {
            ns_add_deviation(to, frame, ns_minus(ns_offset_of_pair(sides, i), mean));
        });
        for_each(1, [&](int64_t) { ns_store_offsets(sums, squares, kept, out); });
    }
};

} // namespace NS_NAMESPACE
