// The subgraph within some hops of the seeds. A thread takes an edge, so a hub is no burden.
#include "common/neighborhood.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/rank.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

// Asking whether a walk has ended costs a wait, so a long one asks only now and then.
constexpr int64_t kHopsPerWait = 8;

struct Graph {
    Ints source, target, seeds;
    int64_t nodes;
    Ints original; // Each node's id, where the nodes were renumbered.

    NS_DEVICE int64_t mention(int64_t i) const {
        int64_t edges = source.size;
        return i < edges ? source[i] : i < 2 * edges ? target[i - edges] : seeds[i - 2 * edges];
    }
    NS_DEVICE int64_t id(int64_t node) const { return original.exists() ? original[node] : node; }
};

// Replaces sparse ids by their ranks, so that memory follows the edges and not the ids.
Graph renumber(Device &device, Graph graph, int64_t largest) {
    int64_t edges = graph.source.size;
    Span<int64_t> ids = device.scratch<int64_t>(2 * edges + graph.seeds.size);
    device.for_each(ids.size, [=] NS_DEVICE(int64_t i) { ids[i] = graph.mention(i); });
    Report report(device);
    Span<int64_t> original = rank_within(report, ids, 0, largest, ids, nullptr);
    device.for_each(original.size,
                    [=] NS_DEVICE(int64_t i) { original[i] = graph.mention(original[i]); });
    return {ids.sub(0, edges), ids.sub(edges, edges), ids.sub(2 * edges, graph.seeds.size),
            original.size, original};
}

Graph checked_graph(Device &device, ns_ints seeds, ns_edges edges, int64_t nodes) {
    Graph graph{device.input(edges.source), device.input(edges.target), device.input(seeds), 0, {}};
    Report report(device);
    Extent extents[] = {extent_of_indices(report, graph.seeds, seeds.name, nodes),
                        extent_of_indices(report, graph.source, edges.source.name, nodes),
                        extent_of_indices(report, graph.target, edges.target.name, nodes)};
    report.wait();
    int64_t largest = -1;
    for (Extent extent : extents) largest = ns_max(largest, ns_integer_of_key(report.high(extent)));
    if (ns_ids_are_sparse(largest, 2 * graph.source.size + seeds.count)) {
        return renumber(device, graph, largest);
    }
    graph.nodes = largest + 1;
    return graph;
}

// A node's state takes two bits, so that those of a moderate graph fit in shared memory.
using States = Span<const uint32_t>;
constexpr int64_t kStatesPerWord = 16;
constexpr uint32_t kReachedBits = 0x55555555;
static_assert(NS_REACHED == 1 && NS_EXPANDED == 3);

NS_DEVICE uint8_t state_of(States states, int64_t node) {
    return states[node / kStatesPerWord] >> (2 * (node % kStatesPerWord)) & 3;
}

// While a hop is followed, other threads set NS_REACHED in the same words. A stale read of that bit
// costs a spare atomic, and the bit of NS_EXPANDED does not change.
NS_DEVICE uint8_t live_state_of(States states, int64_t node) {
    const volatile uint32_t &word = states[node / kStatesPerWord];
    return word >> (2 * (node % kStatesPerWord)) & 3;
}

NS_DEVICE void reach(Span<uint32_t> states, int64_t node) {
    uint32_t bit = uint32_t{NS_REACHED} << (2 * (node % kStatesPerWord));
    atomic(states[node / kStatesPerWord]).fetch_or(bit, kRelaxed);
}

States explore(Device &device, Graph graph, ns_walk walk) {
    Span<uint32_t> states = device.zeros<uint32_t>(ns_ceil_div(graph.nodes, kStatesPerWord));
    Span<uint8_t> grew = device.scratch<uint8_t>(1);
    device.for_each(graph.seeds.size, [=] NS_DEVICE(int64_t s) { reach(states, graph.seeds[s]); });
    for (int64_t hop = 1; hop <= walk.hops; hop++) {
        bool asks = hop % kHopsPerWait == 0;
        if (asks) device.clear(grew);
        device.for_each(states.size, [=] NS_DEVICE(int64_t w) {
            uint32_t expanded = states[w] | (states[w] & kReachedBits) << 1;
            if (expanded == states[w]) return;
            states[w] = expanded;
            if (asks) grew[0] = 1;
        });
        if (asks && !device.read(grew)[0]) break;
        device.for_each_with_table(graph.source.size, states,
                                   [=] NS_DEVICE(States seen, int64_t e) {
                                       auto follow = [&](Ints from, Ints to) {
                                           if (live_state_of(seen, from[e]) != NS_EXPANDED) return;
                                           if (live_state_of(seen, to[e]) == NS_UNREACHED)
                                               reach(states, to[e]);
                                       };
                                       if (walk.flow != NS_TARGET_TO_SOURCE)
                                           follow(graph.target, graph.source);
                                       if (walk.flow != NS_SOURCE_TO_TARGET)
                                           follow(graph.source, graph.target);
                                   });
    }
    return states;
}

} // namespace

void k_hop_subgraph(Device &device, ns_ints seeds, ns_edges edges, int64_t given_nodes,
                    ns_walk walk, ns_subgraph out) {
    Graph graph = checked_graph(device, seeds, edges, given_nodes);
    States states = explore(device, graph, walk);
    Report report(device);
    Total node_count = report.total(), edge_count = report.total();
    auto is_reached = [=] NS_DEVICE(int64_t node) {
        return state_of(states, node) != NS_UNREACHED;
    };
    Set reached = set_where(device, graph.nodes, is_reached, node_count);
    Span<uint8_t> mask = device.result<uint8_t>(out.edge_mask, graph.source.size);
    device.for_each_with_table(mask.size, states, [=] NS_DEVICE(States seen, int64_t e) {
        mask[e] =
            ns_walk_keeps(walk, state_of(seen, graph.source[e]), state_of(seen, graph.target[e]));
    });
    Set kept = set_of_flags(device, mask, edge_count);
    Span<int64_t> mapping = device.result<int64_t>(out.mapping, seeds.count);
    device.for_each(mapping.size,
                    [=] NS_DEVICE(int64_t s) { mapping[s] = reached.rank(graph.seeds[s]); });
    report.wait();

    Span<int64_t> nodes = device.result<int64_t>(out.nodes, report[node_count]);
    for_each_member(device, reached,
                    [=] NS_DEVICE(int64_t node, int64_t rank) { nodes[rank] = graph.id(node); });
    Span<int64_t> ends = device.result<int64_t>(out.edge_index, report[edge_count], 2);
    for_each_member(device, kept, [=] NS_DEVICE(int64_t e, int64_t rank) {
        int64_t a = graph.source[e], b = graph.target[e];
        ends[rank] = walk.relabel ? reached.rank(a) : graph.id(a);
        ends[ends.size / 2 + rank] = walk.relabel ? reached.rank(b) : graph.id(b);
    });
}

} // namespace NS_NAMESPACE
