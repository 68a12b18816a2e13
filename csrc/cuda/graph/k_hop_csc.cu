// The subgraph within some hops of the seeds, in a CSC graph. A thread takes an edge of a reached
// node, so a hub is no burden, and nothing is as large as the graph unless the subgraph nearly is.
#include "common/neighborhood.h"
#include "cuda/graph/edge_picking.cuh"
#include "cuda/kernels.cuh"
#include "cuda/primitives/rank.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

// The edges of some nodes, side by side.
struct CscColumns {
    Ints firsts, bounds;
    int64_t edges;

    NS_DEVICE int64_t edge(Element element) const { return firsts[element.segment] + element.nth; }
};

// Waits once. A negative node has no edges.
CscColumns columns_of(Device &device, const DeviceGraph &graph, Ints nodes) {
    ns_pick_rule rule{};
    rule.keys = {ns_bit_width(static_cast<uint64_t>(graph.raw.sources)), 1};
    Report report(device);
    PickPlan plan = plan_columns(report, graph, nodes, rule);
    report.wait();
    return {plan.firsts, plan.bounds, report[plan.candidates]};
}

struct ReachedNodes {
    Ints all;   // Ascending.
    Ints fresh; // The same, with -1 for those that were known before.
};

// Takes the distinct ones of `mentions`, of which those from `first_known` on are known. Waits
// once.
ReachedNodes distinct_nodes(Report &report, Ints mentions, int64_t first_known, int64_t limit) {
    Device &device = report.device;
    Span<int64_t> ranks = device.scratch<int64_t>(mentions.size);
    Span<int64_t> all = rank_within(report, mentions, 0, limit - 1, ranks, nullptr);
    Span<int64_t> fresh = device.scratch<int64_t>(all.size);
    device.for_each(all.size, [=] NS_DEVICE(int64_t i) {
        int64_t last = all[i];
        all[i] = mentions[last];
        fresh[i] = last < first_known ? mentions[last] : -1;
    });
    device.release(ranks);
    return {all, fresh};
}

ReachedNodes reach_further(Device &device, const DeviceGraph &graph, ReachedNodes known) {
    CscColumns columns = columns_of(device, graph, known.fresh);
    Report report(device);
    Fault stray = source_fault(report, graph);
    Matrix row = graph.row;
    int64_t limit = graph.raw.sources;
    Span<int64_t> mentions = device.scratch<int64_t>(columns.edges + known.all.size);
    for_each_element(device, columns.bounds, columns.edges, [=] NS_DEVICE(Element element) {
        int64_t edge = columns.edge(element), source = mentions[element.at] = row.as_integer(edge);
        stray.unless(ns_within(source, limit), edge);
    });
    device.for_each(known.all.size,
                    [=] NS_DEVICE(int64_t i) { mentions[columns.edges + i] = known.all[i]; });
    ReachedNodes reached = distinct_nodes(report, mentions, columns.edges, limit);
    for (Ints used : {known.all, known.fresh, columns.firsts, columns.bounds}) device.release(used);
    device.release(mentions);
    return reached;
}

Ints reach_in_csc(Device &device, const DeviceGraph &graph, Ints seeds, const char *name,
                  int64_t hops) {
    Report report(device);
    extent_of_indices(report, seeds, name, graph.raw.sources);
    ReachedNodes reached = distinct_nodes(report, seeds, seeds.size, graph.raw.sources);
    for (int64_t hop = 0, expanded = 0; hop < hops && expanded < reached.all.size; hop++) {
        expanded = reached.all.size;
        reached = reach_further(device, graph, reached);
    }
    return reached.all;
}

} // namespace

void k_hop_csc(Device &device, ns_graph given, ns_ints given_seeds, int64_t hops, bool relabel,
               ns_csc_subgraph out) {
    DeviceGraph graph = input_graph(device, given);
    Ints seeds = device.input(given_seeds);
    Ints reached = reach_in_csc(device, graph, seeds, given_seeds.name, hops);
    auto position_of = [=] NS_DEVICE(int64_t node) {
        return ns_position_among(reached.data, reached.size, node);
    };

    CscColumns columns = columns_of(device, graph, reached);
    Report report(device);
    Fault stray = source_fault(report, graph);
    Total kept_count = report.total();
    Matrix row = graph.row;
    int64_t limit = given.sources;
    Span<uint8_t> flags = device.scratch<uint8_t>(columns.edges);
    for_each_element(device, columns.bounds, columns.edges, [=] NS_DEVICE(Element element) {
        int64_t edge = columns.edge(element), source = row.as_integer(edge);
        stray.unless(ns_within(source, limit), edge);
        flags[element.at] = reached[position_of(source)] == source;
    });
    Set kept = set_of_flags(device, flags, kept_count);
    Span<int64_t> nodes = device.result<int64_t>(out.nodes, reached.size);
    Span<int64_t> mapping = device.result<int64_t>(out.mapping, seeds.size);
    device.for_each(ns_max(nodes.size, mapping.size), [=] NS_DEVICE(int64_t i) {
        if (i < nodes.size) nodes[i] = reached[i];
        if (i < mapping.size) mapping[i] = position_of(seeds[i]);
    });
    report.wait();

    Span<int64_t> ends = device.result<int64_t>(out.edge_index, report[kept_count], 2);
    Span<int64_t> edge_id = device.result<int64_t>(out.edge_id, report[kept_count]);
    for_each_element(device, columns.bounds, columns.edges, [=] NS_DEVICE(Element element) {
        if (!kept.has(element.at)) return;
        int64_t slot = kept.rank(element.at), edge = edge_id[slot] = columns.edge(element);
        int64_t source = row.as_integer(edge);
        ends[slot] = relabel ? position_of(source) : source;
        ends[edge_id.size + slot] = relabel ? element.segment : reached[element.segment];
    });
}

} // namespace NS_NAMESPACE
