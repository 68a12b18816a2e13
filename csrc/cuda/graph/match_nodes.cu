// Pairing up neighbouring nodes, in rounds. An edge is open while both of its ends are free. A node
// takes its turn as soon as no earlier node has an open edge at it or at the partner that it would
// choose. The pairs are thus those of turns taken one by one.
#include "common/matching.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

constexpr int kMatchingRoundsPerWait = 3;

// What one round learns about a node, each by an atomic maximum.
struct MatchingBids {
    uint64_t claim; // The highest priority among the sources of the open edges at this node.
    uint64_t heft;  // Of its heaviest open edge.
    uint64_t lot;   // The highest among the open edges of that heft.
};

struct Matching {
    Ints source, target;
    Matrix weights;
    uint64_t seed;
    Span<uint8_t> is_paired;
    Span<MatchingBids> bids;
    Span<int64_t> cluster;

    NS_DEVICE uint64_t heft_of(int64_t edge) const {
        return ns_heft_of_edge(weights.bytes.exists() ? weights.through_row(edge) : ns_matrix{},
                               edge);
    }
    NS_DEVICE bool is_open(int64_t edge) const {
        int64_t from = source[edge], to = target[edge];
        return !is_paired[from] && !is_paired[to] && from != to && heft_of(edge) != 0;
    }
};

// The edges that may still be open. Without `listed`, those are all.
struct OpenEdges {
    Span<int64_t> listed;
    int64_t count;

    NS_DEVICE int64_t operator[](int64_t i) const { return listed.exists() ? listed[i] : i; }
};

void run_matching_round(Device &device, Matching state, OpenEdges edges) {
    device.clear(state.bids);
    device.for_each(edges.count, [=] NS_DEVICE(int64_t i) {
        int64_t edge = edges[i];
        if (!state.is_open(edge)) return;
        int64_t from = state.source[edge];
        uint64_t priority = ns_priority_of_node(state.seed, from);
        raise_to(state.bids[from].claim, priority);
        raise_to(state.bids[state.target[edge]].claim, priority);
        raise_to(state.bids[from].heft, state.heft_of(edge));
    });
    device.for_each(edges.count, [=] NS_DEVICE(int64_t i) {
        int64_t edge = edges[i], from = state.source[edge];
        if (state.bids[from].claim != ns_priority_of_node(state.seed, from)) return;
        if (!state.is_open(edge) || state.bids[from].heft != state.heft_of(edge)) return;
        raise_to(state.bids[from].lot, ns_lot_of_edge(state.seed, edge));
    });
    device.for_each(edges.count, [=] NS_DEVICE(int64_t i) {
        int64_t edge = edges[i], from = state.source[edge];
        uint64_t priority = ns_priority_of_node(state.seed, from);
        if (state.bids[from].claim != priority) return;
        if (state.bids[from].lot != ns_lot_of_edge(state.seed, edge)) return;
        int64_t to = state.target[edge];
        if (state.bids[to].claim != priority) return;
        state.is_paired[from] = state.is_paired[to] = true;
        state.cluster[ns_max(from, to)] = ns_min(from, to);
    });
}

OpenEdges drop_closed_edges(Device &device, Matching state, OpenEdges edges) {
    Report report(device);
    Total count = report.total();
    Set open = set_where(
        device, edges.count, [=] NS_DEVICE(int64_t i) { return state.is_open(edges[i]); }, count);
    report.wait();
    Span<int64_t> listed = device.scratch<int64_t>(report[count]);
    for_each_member(device, open,
                    [=] NS_DEVICE(int64_t i, int64_t rank) { listed[rank] = edges[i]; });
    release(device, open);
    device.release(edges.listed);
    return {listed, listed.size};
}

} // namespace

void match_nodes(Device &device, ns_edges given, ns_matrix given_weights, int64_t nodes,
                 uint64_t seed, ns_result *result) {
    Ints source = device.input(given.source), target = device.input(given.target);
    Matrix weights = input_matrix(device, given_weights);
    Report report(device);
    Extent sources = extent_of_indices(report, source, given.source.name, nodes);
    Extent targets = extent_of_indices(report, target, given.target.name, nodes);
    Fault is_nan =
        report.fault([&](int64_t edge) { return ns_fail_nan_weight(device.context, edge); });
    device.for_each(weights.rows, [=] NS_DEVICE(int64_t edge) {
        double weight = weights.as_float(edge);
        is_nan.unless(weight == weight, edge);
    });
    report.wait();
    if (nodes == NS_INFER) {
        int64_t largest = ns_max(ns_integer_of_key(report.high(sources)),
                                 ns_integer_of_key(report.high(targets)));
        require(ns_infer_nodes(device.context, given, largest, &nodes));
    }

    Span<int64_t> cluster = device.result<int64_t>(result, nodes);
    device.for_each(nodes, [=] NS_DEVICE(int64_t node) { cluster[node] = node; });
    Matching state{source,
                   target,
                   weights,
                   seed,
                   device.zeros<uint8_t>(nodes),
                   device.scratch<MatchingBids>(nodes),
                   cluster};
    for (OpenEdges edges{{}, source.size}; edges.count > 0;) {
        for (int round = 0; round < kMatchingRoundsPerWait; round++) {
            run_matching_round(device, state, edges);
        }
        edges = drop_closed_edges(device, state, edges);
    }
}

} // namespace NS_NAMESPACE
