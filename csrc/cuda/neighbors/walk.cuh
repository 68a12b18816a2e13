// A warp's walk through the tree for one query, nearest box first. Eight lanes measure the boxes of
// a family, and all of them measure the points of two leaves.
#pragma once

#include "cuda/neighbors/best_matches.cuh"
#include "cuda/neighbors/tree.cuh"

namespace NS_NAMESPACE {

// In shared memory. For each family on the way down from the root, the best match that each of its
// nodes could hold, or none() once the node has been visited. A lane touches only its own column.
template <typename Key> struct WaitingNodes {
    Match<Key> on_level[NS_TREE_LEVELS][NS_FAN];
};

template <typename From> class Walk {
  public:
    using Key = typename From::Key;
    using Matches = PerLane<Match<Key>>;

    // Queries take their turns in an order that keeps near ones together.
    NS_DEVICE Walk(const SearchIndex &index, int64_t turn, WaitingNodes<Key> &waiting)
        : id(index.id_at(turn)), range(index.range_of(id)), index_(index),
          probe_(index.queries.bytes, index.tree.axes, id),
          own_position_(index.asks_itself ? static_cast<int>(turn) : -1), waiting_(waiting) {}

    // Calls visit(matches) while it gives true, for at least all points that are before bound().
    // A lane without a point, or with the query itself, has none().
    template <typename Bound, typename Visit>
    NS_DEVICE void run(Warp warp, Bound bound, Visit visit) const {
        if (range.begin >= range.end) return;
        int top = ns_top_level(range), level = top;
        int family = static_cast<int>(range.begin >> ns_node_bits(top + 1));
        int first = static_cast<int>(range.begin / NS_LEAF) - 2, second = first + 1;
        bool is_new = true;
        for (;;) {
            if (index_.is_spatial) {
                if (is_new) open(warp, level, family);
                int child = take_nearest(warp, level, family, bound());
                is_new = child >= 0 && level > 0;
                if (child < 0 && level == top) return;
                if (child < 0 || is_new) {
                    family = is_new ? child : family / NS_FAN;
                    level += is_new ? -1 : 1;
                    continue;
                }
                first = child;
                second = take_nearest(warp, 0, family, bound());
            } else {
                first += 2;
                second += 2;
                if (int64_t{first} * NS_LEAF >= range.end) return;
            }
            if (!visit(measure(warp, first, second))) return;
        }
    }

    NS_DEVICE void offer_to(Warp warp, BestMatches<Key> &best) const {
        run(
            warp, [&] { return best.bound(); },
            [&](Matches found) {
                best.offer(warp, found);
                return true;
            });
    }

    const int64_t id;
    ns_range range; // The positions that are searched.

  private:
    NS_DEVICE void open(Warp warp, int level, int family) const {
        const ns_tree &tree = index_.tree;
        int bits = ns_node_bits(level);
        auto lowest = static_cast<int>(range.begin >> bits);
        auto highest = static_cast<int>((range.end - 1) >> bits);
        warp.each([&](int lane) {
            if (lane >= NS_FAN) return;
            int node = family * NS_FAN + lane;
            auto slot = static_cast<uint32_t>(ns_slot_of(&tree, level, node));
            Match<Key> best{static_cast<uint32_t>(tree.least_ids[slot]), probe_.to_box(tree, slot)};
            bool is_within = node >= lowest && node <= highest;
            waiting_.on_level[level][lane] = is_within ? best : Match<Key>::none();
        });
    }

    // Gives -1 where no node of the family is left that could hold a match before `bound`.
    NS_DEVICE int take_nearest(Warp warp, int level, int family, Match<Key> bound) const {
        Match<Key> *nodes = waiting_.on_level[level];
        int own = (own_position_ >> ns_node_bits(level)) - family * NS_FAN;
        uint32_t nearest = warp.least([&](int lane) -> uint32_t {
            if (lane >= NS_FAN || !(nodes[lane] < bound)) return UINT32_MAX;
            // Boxes overlap, so the one that holds the query itself goes first. The order needs
            // only the leading bits of the distance.
            auto leading = static_cast<uint32_t>(nodes[lane].key >> (8 * sizeof(Key) - 32));
            return (leading & ~(2U * NS_FAN - 1)) | (lane == own ? 0 : NS_FAN) | lane;
        });
        if (nearest == UINT32_MAX) return -1;
        int chosen = nearest % NS_FAN;
        warp.each([&](int lane) {
            if (lane == chosen) nodes[lane] = Match<Key>::none();
        });
        return family * NS_FAN + chosen;
    }

    NS_DEVICE Matches measure(Warp warp, int first_leaf, int second_leaf) const {
        auto begin = static_cast<uint32_t>(range.begin), end = static_cast<uint32_t>(range.end);
        Matches found;
        warp.each([&](int lane) {
            auto leaf = static_cast<uint32_t>(lane < NS_LEAF ? first_leaf : second_leaf);
            uint32_t position = leaf * NS_LEAF + lane % NS_LEAF;
            found[lane] = Match<Key>::none();
            if (position < begin || position >= end) return;
            if (position == static_cast<uint32_t>(own_position_)) return;
            found[lane] = {static_cast<uint32_t>(index_.tree.ids[position]),
                           probe_.to_point(index_.tree, position)};
        });
        return found;
    }

    const SearchIndex &index_;
    From probe_;
    int own_position_;
    WaitingNodes<Key> &waiting_;
};

} // namespace NS_NAMESPACE
