#include "cuda/graph/edge_picking.cuh"

#include "cuda/primitives/group_members.cuh"
#include "cuda/primitives/uniform_subset.cuh"

namespace NS_NAMESPACE {
namespace {

// The frontier's eligible edges, side by side. Without weights or a mask, they are never listed.
struct Candidates {
    ns_graph graph;
    Ints frontier, bounds, listed;
    uint64_t seed;

    NS_DEVICE int64_t first_edge(int64_t s) const { return ns_entry(graph.colptr, frontier[s]); }
    NS_DEVICE uint64_t stream(int64_t s) const { return ns_stream(seed, frontier[s]); }
    NS_DEVICE int64_t edge(int64_t i) const {
        if (listed.exists()) return listed[i];
        int64_t s = segment_of(bounds, i);
        return first_edge(s) + (i - bounds[s]);
    }
    NS_DEVICE double weight(int64_t i) const { return ns_weight_of_edge(&graph, edge(i)); }
};

int64_t read_entry(Device &device, Matrix column, int64_t i) {
    int64_t bytes = ns_type_bytes(column.type);
    return ns_load_whole(device.read(column.bytes.sub(i * bytes, bytes)).data(), column.type, 0);
}

Candidates all_edges(Report &report, const DeviceGraph &graph, Ints frontier, uint64_t seed) {
    Device &device = report.device;
    Fault malformed = report.fault([&device, &graph, frontier](int64_t s) {
        int64_t node = read_one(device, frontier, s);
        return ns_fail_segment(device.context, "colptr", node,
                               read_entry(device, graph.colptr, node),
                               read_entry(device, graph.colptr, node + 1), graph.row.rows);
    });
    ns_graph raw = graph.raw;
    Span<int64_t> bounds = device.scratch<int64_t>(frontier.size + 1);
    fill_pointers(device, bounds, [=] NS_DEVICE(int64_t s) {
        int64_t degree = ns_degree(&raw, frontier[s]);
        return malformed.unless(degree >= 0, s) ? degree : 0;
    });
    return {raw, frontier, bounds, {}, seed};
}

Candidates eligible_edges(Report &report, const DeviceGraph &graph, Candidates all) {
    Device &device = report.device;
    Span<uint64_t> total = report.watch(last_of(all.bounds));
    report.wait();
    Fault bad_weight = report.fault([&device, &graph](int64_t edge) {
        return ns_fail_weight(device.context, "edge_weight", edge,
                              read_real(device, graph.edge_weight, edge));
    });
    Fault bad_source = source_fault(report, graph);
    Fault bad_factor = report.fault([&device, &graph](int64_t edge) {
        int64_t node = read_entry(device, graph.row, edge);
        return ns_fail_weight(device.context, "node_weight", node,
                              read_real(device, graph.node_weight, node));
    });
    Set eligible = set_where(device, report[total], [=] NS_DEVICE(int64_t i) {
        int64_t edge = all.edge(i);
        double weight = ns_weight_of_edge(&all.graph, edge);
        bad_weight.unless(weight != NS_BAD_EDGE_WEIGHT, edge);
        bad_source.unless(weight != NS_BAD_SOURCE, edge);
        bad_factor.unless(weight != NS_BAD_NODE_WEIGHT, edge);
        return weight > 0;
    });
    Span<int64_t> bounds = device.scratch<int64_t>(all.bounds.size),
                  listed = device.scratch<int64_t>(report[total]);
    device.for_each(bounds.size,
                    [=] NS_DEVICE(int64_t s) { bounds[s] = eligible.rank(all.bounds[s]); });
    for_each_member(device, eligible,
                    [=] NS_DEVICE(int64_t i, int64_t rank) { listed[rank] = all.edge(i); });
    return {all.graph, all.frontier, bounds, listed, all.seed};
}

void draw_by_race(Device &device, Candidates from, int64_t count, int64_t fanout,
                  Span<int64_t> out) {
    Span<uint64_t> arrivals = device.scratch<uint64_t>(count);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        int64_t s = segment_of(from.bounds, i);
        arrivals[i] = ns_arrival(from.stream(s), from.edge(i) - from.first_edge(s), from.weight(i));
    });
    list_members(device, smallest_of_each(device, from.bounds, arrivals, fanout), out);
}

struct Heaviest {
    using Value = double;
    Candidates from;
    Span<double> out;

    NS_DEVICE Value load(int64_t at, int64_t) const { return from.weight(at); }
    NS_DEVICE Value join(Value a, Value b) const { return a > b ? a : b; }
    NS_DEVICE void store(int64_t s, int64_t, Value weight, int64_t) const { out[s] = weight; }
};

// The sums wrap around, but their differences within a node do not.
Ints running_shares(Device &device, Candidates from, int64_t count) {
    Span<double> heaviest = device.scratch<double>(from.frontier.size);
    reduce_groups(device, from.bounds, count, 1, Heaviest{from, heaviest});
    Span<int64_t> running = device.scratch<int64_t>(count + 1);
    fill_pointers(device, running, [=] NS_DEVICE(int64_t i) {
        int64_t s = segment_of(from.bounds, i);
        return ns_shares(from.weight(i), heaviest[s], from.bounds[s + 1] - from.bounds[s]);
    });
    return running;
}

Span<int64_t> draw_with_replacement(Device &device, Candidates from, int64_t count, Ints pointers,
                                    Span<int64_t> out) {
    Ints running = ns_is_weighted(&from.graph) ? running_shares(device, from, count) : Ints{};
    device.for_each(out.size, [=] NS_DEVICE(int64_t slot) {
        int64_t s = segment_of(pointers, slot), first = from.bounds[s],
                size = from.bounds[s + 1] - first;
        auto before = [&](int64_t i) {
            return static_cast<int64_t>(ns_gap(running[first], running[first + i]));
        };
        int64_t rank = ns_draw_below(from.stream(s), slot - pointers[s],
                                     running.exists() ? before(size) : size);
        if (running.exists())
            rank = count_leading(size, [&](int64_t i) { return before(i + 1) <= rank; });
        out[slot] = first + rank;
    });
    Span<uint64_t> drawn = out.as<uint64_t>();
    Span<int64_t> no_values;
    device.sort(drawn, no_values, 0, ns_bit_width(static_cast<uint64_t>(count)));
    return drawn.as<int64_t>();
}

} // namespace

DeviceGraph input_graph(Device &device, ns_graph given) {
    DeviceGraph graph{input_matrix(device, given.colptr), input_matrix(device, given.row),
                      input_matrix(device, given.edge_weight),
                      input_matrix(device, given.node_weight), given};
    graph.raw.colptr.data = graph.colptr.bytes.data;
    graph.raw.row.data = graph.row.bytes.data;
    graph.raw.edge_weight.data = graph.edge_weight.bytes.data;
    graph.raw.node_weight.data = graph.node_weight.bytes.data;
    graph.raw.edge_mask = device.input(given.edge_mask, given.row.rows).data;
    return graph;
}

Fault source_fault(Report &report, const DeviceGraph &graph) {
    Device &device = report.device;
    return report.fault([&device, &graph](int64_t edge) {
        return ns_fail_index(device.context, "row", edge, read_entry(device, graph.row, edge),
                             ns_node_count(&graph.raw));
    });
}

Picks pick_edges(Device &device, const DeviceGraph &graph, Ints frontier, int64_t fanout,
                 bool replace, uint64_t seed) {
    Report report(device);
    Candidates from = all_edges(report, graph, frontier, seed);
    bool weighted = ns_is_weighted(&graph.raw), takes_all = fanout == NS_ALL_EDGES;
    if ((weighted || graph.raw.edge_mask) && fanout != 0)
        from = eligible_edges(report, graph, from);
    Span<int64_t> pointers = device.scratch<int64_t>(frontier.size + 1);
    fill_pointers(device, pointers, [=] NS_DEVICE(int64_t s) {
        return ns_fanout_count(fanout, replace, from.bounds[s + 1] - from.bounds[s]);
    });
    Subsets subsets{from.bounds, pointers, frontier, seed};
    bool is_uniform_subset = takes_all || !(weighted || replace);
    Ints steps = is_uniform_subset ? plan_steps(device, subsets) : pointers;
    Span<uint64_t> count = report.watch(last_of(from.bounds)),
                   drawn = report.watch(last_of(pointers));
    Span<uint64_t> step_count = report.watch(last_of(steps));
    report.wait();

    Span<int64_t> edges = device.scratch<int64_t>(report[drawn]);
    if (edges.size == 0) return {pointers, edges};
    if (is_uniform_subset) {
        draw_subsets(device, subsets, report[count], steps, report[step_count], edges);
    } else if (replace) {
        edges = draw_with_replacement(device, from, report[count], pointers, edges);
    } else {
        draw_by_race(device, from, report[count], fanout, edges);
    }
    device.for_each(edges.size,
                    [=] NS_DEVICE(int64_t slot) { edges[slot] = from.edge(edges[slot]); });
    return {pointers, edges};
}

} // namespace NS_NAMESPACE
