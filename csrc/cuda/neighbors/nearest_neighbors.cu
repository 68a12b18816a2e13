// The k nearest points of each query. A thread walks the tree for one query, with a heap in
// scratch.
#include "cuda/kernels.cuh"
#include "cuda/neighbors/tree.cuh"

namespace NS_NAMESPACE {

void nearest_neighbors(Device &device, ns_search search, int64_t k, double r_max,
                       ns_result *result_idx, ns_result *result_squares) {
    Report report(device, kSearchSlots);
    SearchIndex index = build_index(report, search);
    int64_t queries = index.queries.rows, kept = ns_min(k, index.tree.count);
    int64_t limit = ns_limit_through(index.tree.is_double, r_max);
    Span<int64_t> idx = device.result<int64_t>(result_idx, queries, k);
    Numbers<char> squares = result_matrix(device, result_squares, index.queries.type, queries, k);
    Span<ns_match> matches = device.scratch<ns_match>(queries * kept);
    Span<int32_t> sizes = device.scratch<int32_t>(queries);
    device.for_each(kept ? queries : 0, [=] NS_DEVICE(int64_t turn) {
        int64_t id = index.id_at(turn);
        ns_heap heap = ns_empty_heap(matches.sub(id * kept, kept).data, kept, limit);
        ns_search_nearest(&index.tree, index.query(id), index.skipped_by(id), &heap);
        ns_sort_heap(&heap);
        sizes[id] = static_cast<int32_t>(heap.size);
    });
    device.for_each(idx.size, [=] NS_DEVICE(int64_t at) {
        int64_t id = at / k, nth = at % k;
        if (nth >= kept || nth >= sizes[id]) {
            idx[at] = -1;
            ns_store_real(squares.through(at), squares.type, at, -1);
            return;
        }
        ns_match match = matches[id * kept + nth];
        idx[at] = match.id;
        ns_store_whole(squares.through(at), squares.type, at, match.key);
    });
}

} // namespace NS_NAMESPACE
