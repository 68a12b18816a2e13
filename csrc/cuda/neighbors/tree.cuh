// The tree of a search, and its queries in an order that keeps near ones in one block.
#pragma once

#include "common/search.h"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

// Enough slots for the report of a search.
constexpr int64_t kSearchSlots = 32;

// `shape` has the type and the count of axes that the tree is to have. The report must be settled
// before the results are trusted, but a search of bad input stays in bounds. The arrays go into the
// result `kept`, or into scratch without it.
ns_tree build_tree(Report &report, ns_cloud points, ns_matrix shape, bool is_spatial,
                   ns_result *kept = nullptr);

struct SearchIndex {
    ns_tree tree;
    Matrix queries;
    Span<ns_range> ranges; // Of each query's batch item. Absent without a batch.
    Sorted order;
    bool asks_itself;
    bool is_spatial; // Otherwise the tree may have no boxes, and a search reads all of an item.

    NS_DEVICE int64_t id_at(int64_t turn) const {
        return asks_itself ? tree.ids[turn] : order.records.exists() ? order.position(turn) : turn;
    }
    NS_DEVICE ns_range range_of(int64_t id) const {
        return ranges.exists() ? ranges[id] : ns_range{0, tree.count};
    }
};

// Its input has been checked when it returns. Points in too many dimensions are never ordered.
SearchIndex build_index(Report &report, ns_search search, bool wants_order);

// A tree without boxes gets them here.
void bound_nodes(Device &device, ns_tree &tree);

} // namespace NS_NAMESPACE
