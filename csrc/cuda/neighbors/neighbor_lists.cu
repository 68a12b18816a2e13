// The points within a reach of each query. A warp counts them for one query, and after the wait for
// the total, chooses them.
#include "cuda/kernels.cuh"
#include "cuda/neighbors/crowds.cuh"
#include "cuda/neighbors/walk.cuh"

namespace NS_NAMESPACE {
namespace {

struct ListRules {
    ns_reach reach;
    int64_t limit;      // The largest key in reach.
    int64_t loops;      // 1 where a query lists itself.
    int64_t others;     // How many other points it may list.
    ns_crowd_grid grid; // Only for a random choice.
};

template <typename Key> struct ListRoom {
    WaitingNodes<Key> waiting;
    union {
        MatchQueue<Key> by_distance;
        MatchQueue<uint64_t> by_lot;
        ns_crowd crowd;
    };
};

// Runs store(nth, id) for the points in reach, and stops soon after it has seen `enough`.
template <typename From, typename Store>
NS_DEVICE int64_t list_in_reach(Warp warp, const Walk<From> &walk, int64_t limit, int64_t enough,
                                Store store) {
    auto bound = Match<typename From::Key>::beyond(limit);
    int64_t count = 0;
    walk.run(
        warp, [&] { return bound; },
        [&](typename Walk<From>::Matches found) {
            count += warp.compact([&](int lane) { return found[lane] < bound; },
                                  [&](int lane, int nth) { store(count + nth, found[lane].id); });
            return count < enough;
        });
    return count;
}

template <typename From>
NS_DEVICE bool choose_by_trying(Warp warp, const Walk<From> &walk, ns_crowd &crowd,
                                const SearchIndex &index, const ListRules &rules,
                                Span<int64_t> chosen) {
    const ns_tree &tree = index.tree;
    warp.each([&](int lane) {
        if (lane > 0) return;
        crowd.row = index.queries.bytes.data + walk.id * tree.axes * ns_coordinate_bytes(&tree);
        crowd.item = tree.batch ? ns_item_of_position(&tree, walk.range.begin) : 0;
        crowd.limit = rules.limit;
        crowd.skipped = index.asks_itself ? walk.id : -1;
        crowd.stream = ns_stream(rules.reach.seed, walk.id);
        ns_find_candidates(&rules.grid, &tree, &crowd);
    });
    warp.meet();
    bool is_done = pick_by_trying(warp, rules.grid, tree, crowd, chosen);
    // The lots' queue takes the crowd's memory.
    warp.meet();
    return is_done;
}

template <typename From>
NS_DEVICE void choose_by_lots(Warp warp, const Walk<From> &walk, MatchQueue<uint64_t> &queue,
                              const ListRules &rules, Span<int64_t> chosen) {
    auto bound = Match<typename From::Key>::beyond(rules.limit);
    uint64_t stream = ns_stream(rules.reach.seed, walk.id);
    auto draw_lots = [&](BestMatches<uint64_t> &best) {
        walk.run(
            warp, [&] { return bound; },
            [&](typename Walk<From>::Matches found) {
                PerLane<Match<uint64_t>> lots;
                warp.each([&](int lane) {
                    uint32_t id = found[lane].id;
                    Match<uint64_t> lot{id, static_cast<uint64_t>(ns_lot(stream, id))};
                    lots[lane] = found[lane] < bound ? lot : Match<uint64_t>::none();
                });
                best.offer(warp, lots);
                return true;
            });
    };
    take_best(warp, queue, chosen.size, Match<uint64_t>::none(), draw_lots,
              [&](int64_t nth, Match<uint64_t> match) { chosen[nth] = match.id; });
}

// Counts up to `others`. For a random choice, a crowded query gets one more and raises the flag.
template <typename From>
void count_neighbors(Device &device, SearchIndex index, ListRules rules, Span<int32_t> counts,
                     Span<uint64_t> any_crowded) {
    using Waiting = WaitingNodes<typename From::Key>;
    bool is_random = rules.reach.choice == NS_AT_RANDOM;
    int64_t enough = is_random ? rules.grid.least_crowd : rules.others;
    device.for_each_team<Warp, Waiting>(counts.size, [=] NS_DEVICE(Warp warp, Waiting &waiting,
                                                                   int64_t turn) {
        Walk<From> walk(index, turn, waiting);
        int64_t count = list_in_reach(warp, walk, rules.limit, enough, [](int64_t, uint32_t) {});
        bool is_crowded = is_random && count > 0 && count >= enough;
        warp.each([&](int lane) {
            if (lane > 0) return;
            counts[walk.id] = static_cast<int32_t>(ns_min(count, rules.others) + is_crowded);
            if (is_crowded) raise_to(any_crowded[0], 1);
        });
    });
}

template <typename From, bool kAtRandom>
void choose_neighbors(Device &device, SearchIndex index, ListRules rules,
                      Span<const int32_t> counts, Ints pointers, Span<int64_t> ids,
                      Span<int64_t> owners) {
    using Key = typename From::Key;
    device.for_each_team<Warp, ListRoom<Key>>(
        index.queries.rows, [=] NS_DEVICE(Warp warp, ListRoom<Key> &room, int64_t turn) {
            Walk<From> walk(index, turn, room.waiting);
            int64_t first = pointers[walk.id];
            Span<int64_t> row = ids.sub(first, pointers[walk.id + 1] - first);
            Span<int64_t> chosen = row.sub(rules.loops, row.size - rules.loops);
            warp.each([&](int lane) {
                if (lane < rules.loops) row[0] = walk.id;
                for (int64_t i = lane; owners.exists() && i < row.size; i += kLanes) {
                    owners[first + i] = walk.id;
                }
            });
            if (chosen.size == 0) return;
            bool is_by_id = rules.reach.choice != NS_NEAREST_FIRST;
            if (is_by_id && chosen.size < rules.others) {
                list_in_reach(warp, walk, rules.limit, chosen.size,
                              [&](int64_t nth, uint32_t id) { chosen[nth] = id; });
            } else if (kAtRandom) {
                bool is_crowded = counts[walk.id] > rules.others;
                if (!is_crowded ||
                    !choose_by_trying(warp, walk, room.crowd, index, rules, chosen)) {
                    choose_by_lots(warp, walk, room.by_lot, rules, chosen);
                }
            } else {
                take_best(
                    warp, room.by_distance, chosen.size, Match<Key>::beyond(rules.limit),
                    [&](BestMatches<Key> &best) { walk.offer_to(warp, best); },
                    [&](int64_t nth, Match<Key> match) { chosen[nth] = match.id; });
            }
            if (is_by_id) sort_in_team(warp, row);
        });
}

} // namespace

void neighbor_lists(Device &device, ns_search search, ns_reach reach, ns_lists out) {
    Report report(device, kSearchSlots);
    SearchIndex index = build_index(report, search, true);
    int64_t queries = index.queries.rows, limit = ns_limit_of_reach(index.tree.is_double, reach);
    int64_t loops = reach.loops && reach.k_max > 0 && limit >= 0;
    ListRules rules{reach, limit, loops, limit >= 0 ? reach.k_max - loops : 0, {}};
    if (reach.choice == NS_AT_RANDOM) {
        ns_matrix points = search.points.pos;
        points.data = input_matrix(device, points).bytes.data;
        rules.grid =
            ns_plan_crowd_grid(points, index.tree.batch, queries, reach.radius, rules.others);
    }

    Span<int32_t> counts;
    Span<uint64_t> any_crowded = report.slots(1);
    if (reach.choice != NS_NEAREST_FIRST && rules.others > 0) {
        counts = device.scratch<int32_t>(queries);
        with_probe_for(index.tree, [&](auto probe) {
            count_neighbors<decltype(probe)>(device, index, rules, counts, any_crowded);
        });
    }
    Span<int64_t> pointers = out.pointers ? device.result<int64_t>(out.pointers, queries + 1)
                                          : device.scratch<int64_t>(queries + 1);
    Total found = report.total();
    auto size_of = [=] NS_DEVICE(int64_t id) -> int64_t {
        if (counts.exists()) return loops + ns_min(counts[id], rules.others);
        ns_range item = index.range_of(id);
        return loops + ns_min(item.end - item.begin - index.asks_itself, rules.others);
    };
    fill_pointers(device, pointers, size_of, found);
    report.wait();

    int64_t total = report[found];
    Span<int64_t> made = device.result<int64_t>(out.idx, total, out.pointers ? 1 : 2);
    if (total == 0) return;
    if (report[any_crowded] && rules.grid.buckets) fill_crowd_grid(device, rules.grid);
    Span<int64_t> ids = made.sub(out.pointers || out.points_first ? 0 : total, total), owners;
    if (!out.pointers) owners = made.sub(out.points_first ? total : 0, total);
    with_probe_for(index.tree, [&](auto probe) {
        using From = decltype(probe);
        auto choose = reach.choice == NS_AT_RANDOM ? choose_neighbors<From, true>
                                                   : choose_neighbors<From, false>;
        choose(device, index, rules, counts, pointers, ids, owners);
    });
}

} // namespace NS_NAMESPACE
