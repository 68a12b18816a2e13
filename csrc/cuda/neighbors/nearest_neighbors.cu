// The k nearest points of each query, with a warp for each query.
#include "cuda/kernels.cuh"
#include "cuda/neighbors/walk.cuh"

namespace NS_NAMESPACE {
namespace {

// A row for each query, filled up with -1.
struct NeighborTable {
    Span<int64_t> idx;
    Numbers<char> squares;

    template <typename Key, typename Search>
    NS_DEVICE void fill_row(Warp warp, MatchQueue<Key> &queue, int64_t row, int64_t limit,
                            Search search) const {
        int64_t k = squares.columns, first = row * k;
        int64_t found = take_best(warp, queue, k, Match<Key>::beyond(limit), search,
                                  [&](int64_t nth, Match<Key> match) {
                                      idx[first + nth] = match.id;
                                      squares.bytes.as<Key>()[first + nth] = match.key;
                                  });
        warp.each([&](int lane) {
            for (int64_t at = first + found + lane; at < first + k; at += kLanes) {
                idx[at] = -1;
                ns_store_float(squares.through(at), sizeof(Key) == 8 ? NS_F64 : NS_F32, at, -1);
            }
        });
    }
};

template <typename Key> struct NearestRoom {
    WaitingNodes<Key> waiting;
    MatchQueue<Key> queue;
};

template <typename From>
void search_whole(Device &device, SearchIndex index, int64_t limit, NeighborTable table) {
    using Key = typename From::Key;
    device.for_each_team<Warp, NearestRoom<Key>>(
        index.queries.rows, [=] NS_DEVICE(Warp warp, NearestRoom<Key> &room, int64_t turn) {
            Walk<From> walk(index, turn, room.waiting);
            table.fill_row(warp, room.queue, walk.id, limit,
                           [&](BestMatches<Key> &best) { walk.offer_to(warp, best); });
        });
}

// Each of a query's warps reads a slice of its points, and one warp then merges what they found.
template <typename From>
void search_slices(Device &device, SearchIndex index, int64_t limit, NeighborTable table,
                   int64_t slices) {
    using Key = typename From::Key;
    int64_t queries = index.queries.rows, k = table.squares.columns;
    Span<Match<Key>> partial = device.scratch<Match<Key>>(queries * slices * k);
    device.for_each_team<Warp, NearestRoom<Key>>(
        queries * slices, [=] NS_DEVICE(Warp warp, NearestRoom<Key> &room, int64_t task) {
            int64_t turn = task % queries, slice = task / queries;
            Walk<From> walk(index, turn, room.waiting);
            int64_t begin = walk.range.begin, size = walk.range.end - begin;
            walk.range = {begin + size * slice / slices, begin + size * (slice + 1) / slices};
            Span<Match<Key>> own = partial.sub((turn * slices + slice) * k, k);
            int64_t found = take_best(
                warp, room.queue, k, Match<Key>::beyond(limit),
                [&](BestMatches<Key> &best) { walk.offer_to(warp, best); },
                [&](int64_t nth, Match<Key> match) { own[nth] = match; });
            warp.each([&](int lane) {
                for (int64_t at = found + lane; at < k; at += kLanes) own[at] = Match<Key>::none();
            });
        });
    device.for_each_team<Warp, MatchQueue<Key>>(
        queries, [=] NS_DEVICE(Warp warp, MatchQueue<Key> &queue, int64_t turn) {
            Span<Match<Key>> own = partial.sub(turn * slices * k, slices * k);
            table.fill_row(warp, queue, index.id_at(turn), limit, [&](BestMatches<Key> &best) {
                for (int64_t first = 0; first < own.size; first += kLanes) {
                    PerLane<Match<Key>> found;
                    warp.each([&](int lane) {
                        found[lane] =
                            first + lane < own.size ? own[first + lane] : Match<Key>::none();
                    });
                    best.offer(warp, found);
                }
            });
        });
}

// Without boxes to skip, a few queries would leave most of the device idle. The merge reads k
// matches from each slice, so the root of points / k makes both steps equally long.
int64_t count_of_slices(const SearchIndex &index, int64_t k) {
    constexpr int64_t kWarpsOfADevice = 8192;
    if (index.is_spatial || k > kMatchesPerSearch) return 1;
    auto even = static_cast<int64_t>(sqrt(static_cast<double>(index.tree.count / ns_max(k, 16))));
    return ns_min(even, kWarpsOfADevice / index.queries.rows);
}

} // namespace

void nearest_neighbors(Device &device, ns_search search, int64_t k, double r_max,
                       ns_result *result_idx, ns_result *result_squares) {
    Report report(device, kSearchSlots);
    SearchIndex index =
        build_index(report, search, ns_repays_order(search) || k > kMatchesPerSearch);
    int64_t queries = index.queries.rows, limit = ns_limit_through(index.tree.is_double, r_max);
    NeighborTable table{device.result<int64_t>(result_idx, queries, k),
                        result_matrix(device, result_squares, index.queries.type, queries, k)};
    if (table.idx.size == 0) return;
    int64_t slices = count_of_slices(index, k);
    with_probe_for(index.tree, [&](auto probe) {
        if (slices > 1) return search_slices<decltype(probe)>(device, index, limit, table, slices);
        search_whole<decltype(probe)>(device, index, limit, table);
    });
}

} // namespace NS_NAMESPACE
