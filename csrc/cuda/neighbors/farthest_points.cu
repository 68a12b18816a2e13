// Farthest point sampling, with a block for each batch item. Each node of the tree knows its point
// that is farthest from the picks, and a new pick visits only the nodes whose box is nearer than
// that. The block's threads test the nodes of one level, and its warps share those that pass.
#include "cuda/kernels.cuh"
#include "cuda/neighbors/probe.cuh"
#include "cuda/neighbors/tree.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

// A warp updates all points of a node on this level at once, so the leaves' boxes go unused.
constexpr int kBucketLevel = 1, kBucketPoints = NS_LEAF * NS_FAN;
constexpr int kBlockWarps = Block::kSize / kLanes, kNodesPerWarp = 4 * kLanes;

// A point's key is the complement of its squared distance to the nearest pick, plus one, so that
// the least match is the farthest point. It starts as 0, and a pick's own key is the largest.
template <typename Key> NS_DEVICE Key key_at(Key square) { return ~(square + 1); }

// The nodes that the block tests at each pick. Neighbours go to different warps, as a pick tends to
// reach several of them. The padding keeps the rows in different banks.
template <typename Key> struct TopNodes {
    Match<Key> farthest[kBlockWarps][kNodesPerWarp + 4];
    bool is_reached[kBlockWarps][kNodesPerWarp + 4];
    uint32_t waiting[kBlockWarps][NS_TREE_LEVELS];
};

// For all items. They share the nodes on their borders, so each adds its number to a node's slot.
template <typename Key> struct FarthestState {
    ns_tree tree;
    Span<const char> points;
    Span<Key> keys;
    Span<Match<Key>> summaries;
    int64_t items;
};

template <typename From> struct ItemSampler {
    using Key = typename From::Key;
    using Farthest = Match<Key>;

    const FarthestState<Key> &state;
    ns_range item;
    int64_t nth;
    uint32_t pick;
    From probe;

    NS_DEVICE Farthest &summary(int level, int64_t node) const {
        return state.summaries[ns_slot_of(&state.tree, level, node) + level * state.items + nth];
    }
    NS_DEVICE bool reaches(int level, int64_t node, Farthest farthest) const {
        auto slot = static_cast<uint32_t>(ns_slot_of(&state.tree, level, node));
        return (key_at(probe.to_box(state.tree, slot)) > farthest.key) | (farthest.id == pick);
    }

    NS_DEVICE Farthest update_bucket(Warp warp, int64_t bucket) const {
        constexpr int kRounds = kBucketPoints / kLanes;
        auto begin = static_cast<uint32_t>(item.begin), end = static_cast<uint32_t>(item.end);
        PerLane<Farthest> best;
        warp.each([&](int lane) {
            uint32_t first = static_cast<uint32_t>(bucket) * kBucketPoints + lane;
            Farthest before[kRounds];
            Key now[kRounds];
            // All loads come before any store, so that they wait for memory together.
            NS_UNROLL
            for (int round = 0; round < kRounds; round++) {
                uint32_t at = first + round * kLanes;
                before[round] = Farthest::none();
                now[round] = 0;
                if (at < begin || at >= end) continue;
                before[round] = {static_cast<uint32_t>(state.tree.ids[at]), state.keys[at]};
                now[round] = key_at(probe.to_point(state.tree, at));
            }
            best[lane] = Farthest::none();
            NS_UNROLL
            for (int round = 0; round < kRounds; round++) {
                Farthest point = before[round];
                Key key = point.id == pick ? ~Key{0} : now[round];
                if (key > point.key) state.keys[first + round * kLanes] = point.key = key;
                best[lane] = point < best[lane] ? point : best[lane];
            }
        });
        return least_match(warp, best);
    }

    // Takes the pick into account below one node, and gives that node's farthest point.
    NS_DEVICE Farthest update(Warp warp, uint32_t *waiting, int top, int64_t node) const {
        for (int level = top;;) {
            uint32_t children = 0;
            Farthest best;
            if (level == kBucketLevel) {
                best = update_bucket(warp, node);
            } else {
                uint32_t within = ns_nodes_within(item, level - 1, node);
                children = warp.ballot([&](int lane) {
                    int64_t child = node * NS_FAN + lane;
                    return within >> lane & 1 &&
                           reaches(level - 1, child, summary(level - 1, child));
                });
                if (!children) best = farthest_child(warp, level, node);
            }
            while (!children) {
                if (level == top) return best;
                warp.each([&](int lane) {
                    if (lane == node % NS_FAN) summary(level, node) = best;
                });
                node /= NS_FAN;
                warp.meet();
                children = waiting[++level];
                if (!children) best = farthest_child(warp, level, node);
            }
            warp.meet();
            warp.each([&](int lane) {
                if (lane == 0) waiting[level] = children & (children - 1);
            });
            node = node * NS_FAN + ns_lowest_bit(children);
            level--;
        }
    }

    // A child's summary is always written and read by the same lane.
    NS_DEVICE Farthest farthest_child(Warp warp, int level, int64_t node) const {
        uint32_t within = ns_nodes_within(item, level - 1, node);
        PerLane<Farthest> children;
        warp.each([&](int lane) {
            children[lane] =
                within >> lane & 1 ? summary(level - 1, node * NS_FAN + lane) : Farthest::none();
        });
        return least_match(warp, children);
    }

    // Gives the next pick. The top nodes are `count` from `first`, on `level`.
    NS_DEVICE uint32_t advance(Block block, TopNodes<Key> &top, int level, int first,
                               int count) const {
        block.each([&](int rank) {
            for (int i = rank; i < count; i += Block::kSize) {
                int row = i % kBlockWarps, column = i / kBlockWarps;
                top.is_reached[row][column] = reaches(level, first + i, top.farthest[row][column]);
            }
        });
        block.meet();
        PerThread<Farthest, Block::kSize> best;
        block.each_warp([&](Warp warp, int row) {
            int columns = (count - row + kBlockWarps - 1) / kBlockWarps;
            for (int start = 0; start < columns; start += kLanes) {
                uint32_t reached = warp.ballot([&](int lane) {
                    return start + lane < columns && top.is_reached[row][start + lane];
                });
                for (; reached; reached &= reached - 1) {
                    int column = start + ns_lowest_bit(reached);
                    Farthest farthest =
                        update(warp, top.waiting[row], level, first + column * kBlockWarps + row);
                    warp.each([&](int lane) {
                        if (lane == column % kLanes) top.farthest[row][column] = farthest;
                    });
                }
            }
            warp.each([&](int lane) {
                Farthest &own = best[row * kLanes + lane] = Farthest::none();
                for (int column = lane; column < columns; column += kLanes) {
                    own = top.farthest[row][column] < own ? top.farthest[row][column] : own;
                }
            });
        });
        return least_match(block, best).id;
    }
};

// The id that has `rank` smaller ones in the item. The search ends at once where the ids are a run.
NS_DEVICE uint32_t id_of_rank(Block block, const ns_tree &tree, ns_range item, int64_t rank) {
    if (!tree.batch) return static_cast<uint32_t>(rank);
    auto least_of = [&](uint32_t flipped) {
        return flipped ^ block.least([&](int thread) {
            uint32_t least = UINT32_MAX;
            for (int64_t at = item.begin + thread; at < item.end; at += Block::kSize) {
                least = static_cast<uint32_t>(ns_min(least, flipped ^ uint32_t(tree.ids[at])));
            }
            return least;
        });
    };
    int64_t low = least_of(0) + rank;
    int64_t high = least_of(UINT32_MAX) - (item.end - item.begin - 1 - rank);
    return static_cast<uint32_t>(low + count_leading(high - low, [&](int64_t offset) {
                                     return rank >= block.sum([&](int thread) {
                                         int count = 0;
                                         for (int64_t at = item.begin + thread; at < item.end;
                                              at += Block::kSize) {
                                             count += tree.ids[at] <= low + offset;
                                         }
                                         return count;
                                     });
                                 }));
}

NS_DEVICE int64_t item_at(const ns_tree &tree, int64_t position) {
    return tree.batch ? tree.batch[tree.ids[position]] : 0;
}

// Where each item's positions start. There is no entry for the end of the last.
struct ItemStarts {
    Span<int64_t> starts;
    int64_t end;

    NS_DEVICE ns_range operator[](int64_t nth) const {
        return {starts[nth], nth + 1 < starts.size ? starts[nth + 1] : end};
    }
};

template <typename From>
void sample_items(Device &device, ns_tree tree, Matrix pos, ns_picks picks, ItemStarts items,
                  Ints pointers, Span<int64_t> idx) {
    using Key = typename From::Key;
    int64_t slots = ns_slot_of(&tree, tree.levels, 0) + tree.levels * items.starts.size;
    FarthestState<Key> state{tree, pos.bytes, device.zeros<Key>(tree.count),
                             device.zeros<Match<Key>>(slots), items.starts.size};
    device.for_each_team<Block, TopNodes<Key>>(
        state.items, [=] NS_DEVICE(Block block, TopNodes<Key> &top, int64_t nth) {
            ns_range item = items[nth];
            auto first_on = [&](int level) { return int(item.begin >> ns_node_bits(level)); };
            auto count_on = [&](int level) {
                return int((item.end - 1) >> ns_node_bits(level)) - first_on(level) + 1;
            };
            int level = kBucketLevel;
            while (count_on(level) > kBlockWarps * kNodesPerWarp) level++;
            int first = first_on(level), count = count_on(level);
            block.each([&](int rank) {
                for (int i = rank; i < count; i += Block::kSize) {
                    top.farthest[i % kBlockWarps][i / kBlockWarps] = {0, 0};
                }
            });
            int64_t rank =
                ns_first_pick(picks, item_at(state.tree, item.begin), item.end - item.begin);
            uint32_t pick = id_of_rank(block, state.tree, item, rank);
            for (int64_t at = pointers[nth], end = pointers[nth + 1]; at < end; at++) {
                block.each([&](int thread) {
                    if (thread == 0) idx[at] = pick;
                });
                if (at + 1 == end) break;
                From probe(state.points, state.tree.axes, pick);
                ItemSampler<From> sampler{state, item, nth, pick, probe};
                pick = sampler.advance(block, top, level, first, count);
            }
        });
}

} // namespace

void farthest_points(Device &device, ns_cloud cloud, ns_picks picks, ns_result *result) {
    Report report(device, kSearchSlots);
    ns_tree tree = build_tree(report, cloud, cloud.pos, cloud.pos.columns <= NS_MOST_INDEXED_AXES);
    // Even the smallest tree needs a box for its bucket.
    for (; tree.levels <= kBucketLevel; tree.levels++) {
        tree.first_family[tree.levels + 1] = tree.first_family[tree.levels] + 1;
    }
    bound_nodes(device, tree);
    if (picks.ratio_count > 1) {
        extent_of_indices(report, device.input(cloud.batch), cloud.batch.name, picks.ratio_count);
    }
    Total item_count = report.total();
    Set firsts = set_where(
        device, tree.count,
        [=] NS_DEVICE(int64_t at) { return at == 0 || item_at(tree, at) != item_at(tree, at - 1); },
        item_count);
    report.wait();

    ItemStarts items{device.scratch<int64_t>(report[item_count]), tree.count};
    Span<int64_t> pointers = device.scratch<int64_t>(items.starts.size + 1);
    list_members(device, firsts, items.starts);
    Span<const double> ratios =
        device.upload(std::vector<double>(picks.ratios, picks.ratios + picks.ratio_count));
    auto picks_of = [=] NS_DEVICE(int64_t nth) {
        ns_range item = items[nth];
        int64_t which = ratios.size > 1 ? item_at(tree, item.begin) : 0;
        return ns_picks_of(picks, ratios.size ? ratios[which] : 0, item.end - item.begin);
    };
    Total total = report.total();
    fill_pointers(device, pointers, picks_of, total);
    report.wait();

    Span<int64_t> idx = device.result<int64_t>(result, report[total]);
    Matrix pos = input_matrix(device, cloud.pos);
    with_probe_for(tree, [&](auto probe) {
        sample_items<decltype(probe)>(device, tree, pos, picks, items, pointers, idx);
    });
}

} // namespace NS_NAMESPACE
