// Farthest point sampling, with a warp for each batch item. Each node of the tree knows its point
// that is farthest from the picks, and a new pick visits only the nodes whose box is nearer than
// that.
#include "cuda/kernels.cuh"
#include "cuda/neighbors/tree.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

// The larger is the farther. `gap` is 0 for a pick, and else one more than the key of the distance
// to the nearest. `place` has the complement of the id, and then the position.
struct alignas(16) Farthest {
    uint64_t gap, place;
};

// Items share the nodes on their borders. Adding the item's number gives each a slot of its own.
struct Sampler {
    ns_tree tree;
    Span<uint64_t> gaps;
    Span<Farthest> summaries;
    int64_t items;

    NS_DEVICE Farthest &summary(int level, int64_t node, int64_t nth) const {
        return summaries[ns_slot_of(&tree, level, node) + level * items + nth];
    }
    NS_DEVICE uint64_t place_of(int64_t position) const {
        return uint64_t{~static_cast<uint32_t>(tree.ids[position])} << 32 |
               static_cast<uint64_t>(position);
    }
    NS_DEVICE const void *point(int64_t position) const {
        return static_cast<const char *>(tree.coordinates) +
               ns_coordinate_at(&tree, position, 0) * ns_real_bytes(&tree);
    }
    template <typename Of> NS_DEVICE Farthest farthest(Warp warp, uint32_t lanes, Of of) const {
        uint64_t gap = warp.largest([&](int lane) { return lanes >> lane & 1 ? of(lane).gap : 0; });
        return {gap, warp.largest([&](int lane) {
                    return lanes >> lane & 1 && of(lane).gap == gap ? of(lane).place : 0;
                })};
    }
    NS_DEVICE void store(Warp warp, Farthest &slot, Farthest value) const {
        warp.each([&](int lane) {
            if (lane == 0) slot = value;
        });
        warp.meet();
    }

    NS_DEVICE void update_leaf(Warp warp, ns_range item, int64_t nth, int64_t leaf, int64_t pick,
                               bool is_first) const {
        uint32_t within = ns_points_within(item, leaf);
        int64_t first = leaf * NS_LEAF;
        warp.each([&](int lane) {
            if (!(within >> lane & 1)) return;
            int64_t key;
            ns_measure_points(&tree, point(pick), NS_LEAF, first + lane, 1, &key);
            uint64_t gap = first + lane == pick ? 0 : static_cast<uint64_t>(key) + 1;
            if (is_first || gap < gaps[first + lane]) gaps[first + lane] = gap;
        });
        store(warp, summary(0, leaf, nth), farthest(warp, within, [&](int lane) {
                  return Farthest{gaps[first + lane], place_of(first + lane)};
              }));
    }

    // Takes the pick into account, and gives the next one's position.
    NS_DEVICE int64_t advance(Warp warp, ns_range item, int64_t nth, int64_t pick,
                              bool is_first) const {
        int top = ns_top_level(item), level = top;
        int64_t family = pick >> ns_node_bits(top + 1);
        uint32_t waiting[NS_TREE_LEVELS];
        for (;;) {
            uint32_t within = ns_nodes_within(item, level, family);
            uint32_t nodes = warp.ballot([&](int lane) {
                int64_t node = family * NS_FAN + lane, key;
                if (!(within >> lane & 1)) return false;
                if (is_first || node == pick >> ns_node_bits(level)) return true;
                ns_measure_boxes(&tree, point(pick), NS_LEAF, ns_slot_of(&tree, level, node), 1,
                                 &key);
                return static_cast<uint64_t>(key) + 1 < summary(level, node, nth).gap;
            });
            for (; level == 0 && nodes; nodes &= nodes - 1) {
                update_leaf(warp, item, nth, family * NS_FAN + lowest(nodes), pick, is_first);
            }
            for (; !nodes; family >>= NS_FAN_BITS) {
                Farthest best = farthest(warp, ns_nodes_within(item, level, family), [&](int lane) {
                    return summary(level, family * NS_FAN + lane, nth);
                });
                if (level++ == top) return static_cast<uint32_t>(best.place);
                store(warp, summary(level, family, nth), best);
                nodes = waiting[level];
            }
            waiting[level--] = nodes & (nodes - 1);
            family = family * NS_FAN + lowest(nodes);
        }
    }

    NS_DEVICE static int lowest(uint32_t bits) { return ns_popcount(~bits & (bits - 1)); }
};

NS_DEVICE int64_t item_at(const ns_tree &tree, int64_t position) {
    return tree.batch ? tree.batch[tree.ids[position]] : 0;
}

} // namespace

void farthest_points(Device &device, ns_cloud cloud, ns_picks picks, ns_result *result) {
    Report report(device, kSearchSlots);
    ns_tree tree = build_tree(report, cloud, cloud.pos, ns_picks_repay_order(cloud.pos, picks));
    if (picks.ratio_count > 1) {
        extent_of_indices(report, device.input(cloud.batch), cloud.batch.name, picks.ratio_count);
    }
    Total item_count = report.total();
    Set firsts = set_where(
        device, tree.count,
        [=] NS_DEVICE(int64_t at) { return at == 0 || item_at(tree, at) != item_at(tree, at - 1); },
        item_count);
    report.wait();

    int64_t items = report[item_count], count = tree.count;
    Span<int64_t> starts = device.scratch<int64_t>(items);
    Span<int64_t> pointers = device.scratch<int64_t>(items + 1);
    list_members(device, firsts, starts);
    auto range_of = [=] NS_DEVICE(int64_t nth) {
        return ns_range{starts[nth], nth + 1 < items ? starts[nth + 1] : count};
    };
    Span<const double> ratios =
        device.upload(std::vector<double>(picks.ratios, picks.ratios + picks.ratio_count));
    auto picks_of = [=] NS_DEVICE(int64_t nth) {
        ns_range item = range_of(nth);
        int64_t which = ratios.size > 1 ? item_at(tree, item.begin) : 0;
        return ns_picks_of(picks, ratios.size ? ratios[which] : 0, item.end - item.begin);
    };
    Total total = report.total();
    fill_pointers(device, pointers, picks_of, total);
    // The first pick is drawn as a rank among the item's ids.
    int id_bits = ns_bit_width(static_cast<uint64_t>(count));
    Sorted by_id = sort_by(
        device, count, (static_cast<uint64_t>(items) << id_bits) - 1,
        [=] NS_DEVICE(int64_t at) { return (firsts.rank(at + 1) - 1) << id_bits | tree.ids[at]; });
    report.wait();

    Span<int64_t> idx = device.result<int64_t>(result, report[total]);
    int64_t slots = ns_slot_of(&tree, tree.levels, 0) + tree.levels * items;
    Sampler sampler{tree, device.scratch<uint64_t>(count), device.scratch<Farthest>(slots), items};
    device.for_each_warp(items, [=] NS_DEVICE(Warp warp, int64_t nth) {
        ns_range item = range_of(nth);
        int64_t rank = ns_first_pick(picks, item_at(tree, item.begin), item.end - item.begin);
        int64_t pick = by_id.position(item.begin + rank);
        for (int64_t at = pointers[nth]; at < pointers[nth + 1]; at++) {
            if (at > pointers[nth])
                pick = sampler.advance(warp, item, nth, pick, at == pointers[nth] + 1);
            warp.each([&](int lane) {
                if (lane == 0) idx[at] = tree.ids[pick];
            });
        }
    });
}

} // namespace NS_NAMESPACE
