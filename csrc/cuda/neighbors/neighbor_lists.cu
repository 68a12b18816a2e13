// The points within a reach of each query. A thread counts them for one query, and after the wait
// for the total, chooses them with a heap.
#include "cuda/kernels.cuh"
#include "cuda/neighbors/tree.cuh"

namespace NS_NAMESPACE {
namespace {

// Calls visit(id) for the points in reach, but the query itself, while it gives true.
template <typename Visit>
NS_DEVICE void walk(const SearchIndex &index, int64_t id, int64_t limit, Visit visit) {
    ns_query query = index.query(id);
    ns_descent descent;
    ns_start_descent(&index.tree, query.item, &descent);
    for (int64_t leaf;
         (leaf = ns_next_leaf(&index.tree, query, {limit, INT64_MAX}, &descent)) >= 0;) {
        int64_t keys[NS_LEAF];
        ns_measure_points(&index.tree, query.row, 1, leaf * NS_LEAF, NS_LEAF, keys);
        uint32_t within = ns_points_within(query.item, leaf);
        for (int i = 0; i < NS_LEAF; i++) {
            if (!(within >> i & 1) || keys[i] > limit) continue;
            int64_t found = index.tree.ids[leaf * NS_LEAF + i];
            if (found != index.skipped_by(id) && !visit(found)) return;
        }
    }
}

// In place, by a heap that is made where the matches are.
NS_DEVICE void sort_by_id(Span<ns_match> row) {
    ns_heap heap = ns_empty_heap(row.data, row.size, INT64_MAX);
    for (int64_t i = 0; i < row.size; i++) ns_offer(&heap, {0, row[i].id});
    ns_sort_heap(&heap);
}

} // namespace

void neighbor_lists(Device &device, ns_search search, ns_reach reach, ns_lists out) {
    Report report(device, kSearchSlots);
    SearchIndex index = build_index(report, search);
    int64_t queries = index.queries.rows, limit = ns_limit_of_reach(index.tree.is_double, reach);
    int64_t loops = reach.loops && reach.k_max > 0 && limit >= 0, others = reach.k_max - loops;

    Span<int32_t> counts = device.scratch<int32_t>(queries);
    device.for_each(queries, [=] NS_DEVICE(int64_t turn) {
        int64_t id = index.id_at(turn), count = 0;
        if (reach.choice == NS_NEAREST_FIRST) {
            ns_range item = index.query(id).item;
            count = ns_min(item.end - item.begin - index.asks_itself, others);
        } else if (others > 0) {
            walk(index, id, limit, [&](int64_t) { return ++count < others; });
        }
        counts[id] = static_cast<int32_t>(count + loops);
    });
    Span<int64_t> pointers = out.pointers ? device.result<int64_t>(out.pointers, queries + 1)
                                          : device.scratch<int64_t>(queries + 1);
    Total found = report.total();
    fill_pointers(
        device, pointers, [=] NS_DEVICE(int64_t id) { return int64_t{counts[id]}; }, found);
    report.wait();

    int64_t total = report[found];
    Span<int64_t> made = device.result<int64_t>(out.idx, total, out.pointers ? 1 : 2);
    Span<ns_match> matches = device.scratch<ns_match>(total);
    device.for_each(total ? queries : 0, [=] NS_DEVICE(int64_t turn) {
        int64_t id = index.id_at(turn), size = counts[id] - loops;
        Span<ns_match> row = matches.sub(pointers[id], counts[id]);
        if (loops) row[0] = {0, id};
        ns_heap heap = ns_empty_heap(row.data + loops, size, INT64_MAX);
        if (size > 0 && reach.choice == NS_AT_RANDOM) {
            uint64_t stream = ns_stream(reach.seed, id);
            walk(index, id, limit, [&](int64_t other) {
                ns_offer(&heap, {ns_lot(stream, other), other});
                return true;
            });
        } else if (size > 0) {
            heap.bound.key = limit;
            ns_search_nearest(&index.tree, index.query(id), index.skipped_by(id), &heap);
        }
        if (reach.choice == NS_NEAREST_FIRST) {
            ns_sort_heap(&heap);
        } else {
            sort_by_id(row);
        }
    });
    bool has_owners = !out.pointers;
    int64_t first_id = has_owners && !out.points_first ? total : 0;
    for_each_element(device, pointers, total, [=] NS_DEVICE(Element element) {
        made[first_id + element.at] = matches[element.at].id;
        if (has_owners) made[total - first_id + element.at] = element.segment;
    });
}

} // namespace NS_NAMESPACE
