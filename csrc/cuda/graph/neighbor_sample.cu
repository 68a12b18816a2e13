// Sampling a graph hop by hop. One wait serves both the numbering of a hop's nodes and the counting
// of the next hop's edges. No table is as large as the graph, unless the sample nearly is.
#include "cuda/graph/edge_picking.cuh"
#include "cuda/kernels.cuh"
#include "cuda/primitives/first_positions.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

// The seeds, or else the sources of a hop's edges. A bad one reads as node 0.
struct Mentions {
    Ints values;
    Matrix row; // Absent for seeds.
    int64_t graph_nodes;
    Fault stray;

    NS_DEVICE int64_t node(int64_t i) const {
        bool is_seed = !row.bytes.exists();
        int64_t value = is_seed ? values[i] : row.as_integer(values[i]);
        return stray.unless(ns_within(value, graph_nodes), is_seed ? i : values[i]) ? value : 0;
    }
};

// The numbers, by first appearance, of nodes that are mentioned after the known ones.
struct Numbering {
    Ints numbers; // Of each mention.
    Ints nodes;   // The known, then the fresh ones up to max_nodes, then -1 for any other mention.
    Total fresh;
};

Numbering number(Report &report, Ints known, Mentions mentions, int64_t max_nodes) {
    Device &device = report.device;
    int64_t count = mentions.values.size;
    Span<int64_t> nodes = device.scratch<int64_t>(known.size + count);
    Span<int64_t> mentioned = device.scratch<int64_t>(count),
                  numbers = device.scratch<int64_t>(count);
    FirstPositions table =
        make_first_positions(device, nodes.size, ns_max(mentions.graph_nodes, 1));
    device.for_each(nodes.size, [=] NS_DEVICE(int64_t i) {
        bool is_known = i < known.size;
        int64_t node = is_known ? known[i] : mentions.node(i - known.size);
        nodes[i] = is_known ? node : -1;
        if (!is_known) mentioned[i - known.size] = node;
        table.note(node, i);
    });
    Total total = report.total();
    auto is_fresh = [=] NS_DEVICE(int64_t i) {
        numbers[i] = table.first(mentioned[i]);
        return numbers[i] == known.size + i;
    };
    Set fresh = set_where(device, count, is_fresh, total);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        int64_t first = numbers[i] - known.size;
        if (first < 0) return;
        int64_t own = numbers[i] = known.size + fresh.rank(first);
        if (first == i && own < max_nodes) nodes[own] = mentioned[i];
    });
    release(device, table);
    release(device, fresh);
    device.release(mentioned);
    return {numbers, nodes, total};
}

// Declared before the graph's faults, so that it is the one reported.
void limit_seeds(Report &report, Total distinct, int64_t max_nodes) {
    Fault too_many = report.fault([&report, distinct, max_nodes](int64_t) {
        return ns_fail_seeds(report.device.context, report[distinct], max_nodes);
    });
    report.device.for_each(
        1, [=] NS_DEVICE(int64_t) { too_many.unless(distinct.get() <= max_nodes, 0); });
}

Set edges_within(Device &device, Ints sources, int64_t max_nodes, Total total) {
    return set_where(
        device, sources.size, [=] NS_DEVICE(int64_t i) { return sources[i] < max_nodes; }, total);
}

struct Hop {
    int64_t first_node, first_edge; // Of its frontier, and of its edges in the result.
    Picks picks;
    Ints sources;
    Set kept; // Absent where max_nodes can drop no edge.
};

void write_edges(Device &device, const std::vector<Hop> &hops, int64_t count, ns_neighbors out) {
    Span<int64_t> src = device.result<int64_t>(out.src, count);
    Span<int64_t> dst = device.result<int64_t>(out.dst, count);
    Span<int64_t> edge_id = device.result<int64_t>(out.edge_id, count);
    Jobs<Segments<Hop>> jobs;
    for (const Hop &hop : hops) jobs.push_back({hop.sources.size, {hop.picks.pointers, hop}});
    device.for_each_element(jobs, [=] NS_DEVICE(const Hop &hop, Element pick) {
        if (hop.kept.exists() && !hop.kept.has(pick.at)) return;
        int64_t slot = hop.first_edge + (hop.kept.exists() ? hop.kept.rank(pick.at) : pick.at);
        src[slot] = hop.sources[pick.at];
        dst[slot] = hop.first_node + pick.segment;
        edge_id[slot] = hop.picks.edges[pick.at];
    });
}

struct ResultCopy {
    Ints from;
    Span<int64_t> to;
};

void write_lists(Device &device, std::initializer_list<std::pair<Ints, ns_result *>> lists) {
    Jobs<ResultCopy> jobs;
    for (auto [values, result] : lists) {
        jobs.push_back({values.size, {values, device.result<int64_t>(result, values.size)}});
    }
    device.for_each(jobs,
                    [] NS_DEVICE(const ResultCopy &copy, int64_t i) { copy.to[i] = copy.from[i]; });
}

} // namespace

void neighbor_sample(Device &device, ns_graph given, ns_ints given_seeds, ns_fanout fanout,
                     ns_neighbors out) {
    DeviceGraph graph = input_graph(device, given);
    int64_t graph_nodes = ns_node_count(&given), max_nodes = fanout.max_nodes, edges = 0;
    Ints known, seeds = device.input(given_seeds);
    std::vector<int64_t> nodes_per_hop, edges_per_hop;
    std::vector<Hop> hops;
    for (int h = 0; h <= fanout.hops; h++) {
        Report report(device);
        Mentions mentions = h ? Mentions{hops.back().picks.edges, graph.row, graph_nodes,
                                         source_fault(report, graph)}
                              : Mentions{seeds,
                                         {},
                                         graph_nodes,
                                         report.index_fault(seeds, given_seeds.name, graph_nodes)};
        Numbering numbering = number(report, known, mentions, max_nodes);
        bool may_overflow = numbering.nodes.size > max_nodes;
        Total kept = report.total();
        if (may_overflow && h == 0) limit_seeds(report, numbering.fresh, max_nodes);
        if (may_overflow && h > 0) {
            hops.back().kept = edges_within(device, numbering.numbers, max_nodes, kept);
        }
        bool goes_on = h < fanout.hops;
        PickRule rule{goes_on ? fanout.fanouts[h] : 0, fanout.replace, fanout.seed};
        Ints frontier =
            numbering.nodes.sub(known.size, ns_min(mentions.values.size, graph_nodes - known.size));
        PickPlan plan = goes_on ? plan_picks(report, graph, frontier, rule) : PickPlan{};
        report.wait();

        if (h > 0) {
            hops.back().sources = numbering.numbers;
            edges +=
                edges_per_hop.emplace_back(may_overflow ? report[kept] : numbering.numbers.size);
        }
        frontier.size =
            nodes_per_hop.emplace_back(ns_min(report[numbering.fresh], max_nodes - known.size));
        if (goes_on) {
            hops.push_back(
                {known.size, edges, pick_edges(report, graph, frontier, rule, plan), {}, {}});
        }
        device.release(known);
        known = numbering.nodes.sub(0, known.size + frontier.size);
    }
    write_lists(device, {{known, out.nodes},
                         {device.upload(nodes_per_hop), out.nodes_per_hop},
                         {device.upload(edges_per_hop), out.edges_per_hop}});
    write_edges(device, hops, edges, out);
}

} // namespace NS_NAMESPACE
