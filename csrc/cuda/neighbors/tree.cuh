// The tree of a search, and its queries in an order that keeps near ones in one warp.
#pragma once

#include "common/search.h"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

// Enough slots for the report of a search.
constexpr int64_t kSearchSlots = 32;

// `shape` has the type and the count of axes that the tree is to have. The report must be settled
// before the results are trusted, but a search of bad input stays in bounds.
ns_tree build_tree(Report &report, ns_cloud points, ns_matrix shape, bool is_spatial);

struct SearchIndex {
    ns_tree tree;
    Matrix queries;
    Ints query_batch;
    Sorted order;
    bool asks_itself;

    NS_DEVICE int64_t id_at(int64_t turn) const {
        return asks_itself ? tree.ids[turn] : order.records.exists() ? order.position(turn) : turn;
    }
    NS_DEVICE int64_t skipped_by(int64_t id) const { return asks_itself ? id : -1; }
    NS_DEVICE ns_query query(int64_t id) const {
        int64_t bytes = tree.axes * ns_real_bytes(&tree);
        return {queries.bytes.sub(id * bytes, bytes).data,
                ns_range_of_item(&tree, query_batch.exists() ? query_batch[id] : 0)};
    }
};

// Its input has been checked when it returns.
SearchIndex build_index(Report &report, ns_search search);

} // namespace NS_NAMESPACE
