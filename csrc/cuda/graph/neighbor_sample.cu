// Sampling a graph hop by hop. Nodes are numbered by a sort, so no table is as large as the graph.
#include "cuda/graph/edge_picking.cuh"
#include "cuda/kernels.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

// The numbers, by first appearance, of nodes that are mentioned after the known ones.
struct Numbering {
    Span<int64_t> numbers; // Of each mention.
    Set fresh;             // The mentions that are first appearances.
};

Numbering number(Device &device, Ints known, Ints mentions, int64_t graph_nodes) {
    int64_t count = known.size + mentions.size;
    Span<uint64_t> nodes = device.scratch<uint64_t>(count);
    Span<int64_t> order = device.scratch<int64_t>(count);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        nodes[i] = static_cast<uint64_t>(i < known.size ? known[i] : mentions[i - known.size]);
        order[i] = i;
    });
    device.sort(nodes, order, 0, ns_bit_width(static_cast<uint64_t>(graph_nodes)));
    Span<int64_t> firsts = device.scratch<int64_t>(mentions.size);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        if (order[i] < known.size) return;
        firsts[order[i] - known.size] =
            order[count_leading(i, [&](int64_t j) { return nodes[j] < nodes[i]; })];
    });
    device.release(nodes);
    device.release(order);
    Set fresh = set_where(device, mentions.size,
                          [=] NS_DEVICE(int64_t i) { return firsts[i] == known.size + i; });
    device.for_each(mentions.size, [=] NS_DEVICE(int64_t i) {
        if (firsts[i] >= known.size) firsts[i] = known.size + fresh.rank(firsts[i] - known.size);
    });
    return {firsts, fresh};
}

// The known nodes, then the first `count` of the fresh ones.
Ints admit(Device &device, Ints known, Ints mentions, Set fresh, int64_t count) {
    Span<int64_t> nodes = device.scratch<int64_t>(known.size + count);
    device.for_each(known.size, [=] NS_DEVICE(int64_t i) { nodes[i] = known[i]; });
    for_each_member(device, fresh, [=] NS_DEVICE(int64_t i, int64_t rank) {
        if (rank < count) nodes[known.size + rank] = mentions[i];
    });
    device.release(known);
    return nodes;
}

Ints admit_seeds(Device &device, ns_ints given, int64_t graph_nodes, int64_t max_nodes) {
    Ints seeds = device.input(given);
    Report report(device);
    extent_of_indices(report, seeds, given.name, graph_nodes);
    Set fresh = number(device, {}, seeds, graph_nodes).fresh;
    Span<uint64_t> distinct = report.watch(last_of(fresh.before));
    report.wait();
    if (report[distinct] > max_nodes)
        require(ns_fail_seeds(device.context, report[distinct], max_nodes));
    return admit(device, {}, seeds, fresh, report[distinct]);
}

struct Hop {
    int64_t first; // The number of the frontier's first node.
    Picks picks;
    Ints sources;
    Set kept;
    int64_t kept_count;
};

// Numbers the sources of a hop's edges, and gives the nodes that are known after it.
Ints follow(Device &device, const DeviceGraph &graph, Ints known, int64_t max_nodes, Hop &hop) {
    Report report(device);
    Fault stray = source_fault(report, graph);
    Matrix row = graph.row;
    Ints edges = hop.picks.edges;
    int64_t graph_nodes = ns_node_count(&graph.raw);
    Span<int64_t> sources = device.scratch<int64_t>(edges.size);
    device.for_each(edges.size, [=] NS_DEVICE(int64_t i) {
        int64_t source = row.whole(edges[i]);
        sources[i] = stray.unless(ns_within(source, graph_nodes), edges[i]) ? source : 0;
    });
    Numbering numbering = number(device, known, sources, graph_nodes);
    hop.sources = numbering.numbers;
    hop.kept = set_where(device, edges.size,
                         [=] NS_DEVICE(int64_t i) { return numbering.numbers[i] < max_nodes; });
    Span<uint64_t> fresh = report.watch(last_of(numbering.fresh.before)),
                   kept = report.watch(last_of(hop.kept.before));
    report.wait();
    hop.kept_count = report[kept];
    Ints nodes = admit(device, known, sources, numbering.fresh,
                       ns_min(report[fresh], max_nodes - known.size));
    device.release(sources);
    return nodes;
}

void write_hop(Device &device, Hop hop, Span<int64_t> src, Span<int64_t> dst, Span<int64_t> edge_id,
               int64_t before) {
    for_each_member(device, hop.kept, [=] NS_DEVICE(int64_t i, int64_t rank) {
        src[before + rank] = hop.sources[i];
        dst[before + rank] = hop.first + segment_of(hop.picks.pointers, i);
        edge_id[before + rank] = hop.picks.edges[i];
    });
}

void write_result(Device &device, Ints values, ns_result *result) {
    Span<int64_t> out = device.result<int64_t>(result, values.size);
    device.for_each(out.size, [=] NS_DEVICE(int64_t i) { out[i] = values[i]; });
}

} // namespace

void neighbor_sample(Device &device, ns_graph given, ns_ints seeds, ns_fanout fanout,
                     ns_neighbors out) {
    DeviceGraph graph = input_graph(device, given);
    Ints known = admit_seeds(device, seeds, ns_node_count(&given), fanout.max_nodes);
    std::vector<int64_t> nodes_per_hop{known.size}, edges_per_hop;
    std::vector<Hop> hops;
    int64_t edges = 0;
    for (int h = 0; h < fanout.hops; h++) {
        Hop &hop = hops.emplace_back();
        int64_t before = known.size;
        hop.first = before - nodes_per_hop.back();
        hop.picks = pick_edges(device, graph, known.sub(hop.first, nodes_per_hop.back()),
                               fanout.fanouts[h], fanout.replace, fanout.seed);
        known = follow(device, graph, known, fanout.max_nodes, hop);
        nodes_per_hop.push_back(known.size - before);
        edges += edges_per_hop.emplace_back(hop.kept_count);
    }

    write_result(device, known, out.nodes);
    write_result(device, device.upload(nodes_per_hop), out.nodes_per_hop);
    write_result(device, device.upload(edges_per_hop), out.edges_per_hop);
    Span<int64_t> src = device.result<int64_t>(out.src, edges),
                  dst = device.result<int64_t>(out.dst, edges);
    Span<int64_t> edge_id = device.result<int64_t>(out.edge_id, edges);
    int64_t before = 0;
    for (const Hop &hop : hops) {
        write_hop(device, hop, src, dst, edge_id, before);
        before += hop.kept_count;
    }
}

} // namespace NS_NAMESPACE
