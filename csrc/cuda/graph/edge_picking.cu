#include "cuda/graph/edge_picking.cuh"

#include "cuda/primitives/group_members.cuh"
#include "cuda/primitives/uniform_subset.cuh"

namespace NS_NAMESPACE {
namespace {

// The frontier's eligible edges, side by side. Without weights or a mask, they are never listed.
struct Candidates {
    ns_graph graph;
    Ints frontier, firsts, bounds, listed;
    uint64_t seed;

    NS_DEVICE uint64_t stream(int64_t s) const { return ns_stream(seed, frontier[s]); }
    NS_DEVICE int64_t edge(Element candidate) const {
        return listed.exists() ? listed[candidate.at] : firsts[candidate.segment] + candidate.nth;
    }
    // Weighted edges are always listed.
    NS_DEVICE double weight(int64_t i) const { return ns_weight_of_edge(&graph, listed[i]); }
};

bool is_filtered(const DeviceGraph &graph, ns_pick_rule rule) {
    return (ns_is_weighted(&graph.raw) || graph.raw.edge_mask) && rule.fanout != 0;
}

bool is_uniform_subset(const DeviceGraph &graph, ns_pick_rule rule) {
    return rule.fanout == NS_ALL_EDGES || !(ns_is_weighted(&graph.raw) || rule.replace);
}

int64_t read_entry(Device &device, Matrix column, int64_t i) {
    int64_t bytes = ns_type_bytes(column.type);
    return ns_load_integer(device.read(column.bytes.sub(i * bytes, bytes)).data(), column.type, 0);
}

// Completes a plan that has its bounds.
void count_picks(Report &report, const DeviceGraph &graph, Ints frontier, ns_pick_rule rule,
                 PickPlan &plan) {
    Ints bounds = plan.bounds;
    Span<int64_t> pointers = report.device.scratch<int64_t>(bounds.size);
    plan.pointers = pointers;
    plan.picks = report.total();
    plan.step_count = report.total();
    auto picks_of = [=] NS_DEVICE(int64_t s) {
        return ns_fanout_count(rule.fanout, rule.replace, bounds[s + 1] - bounds[s]);
    };
    fill_pointers(report.device, pointers, picks_of, plan.picks);
    if (!is_uniform_subset(graph, rule)) return;
    plan.steps =
        plan_steps(report.device, {bounds, pointers, frontier, rule.seed}, plan.step_count);
}

// Of `count` edges in all.
Candidates eligible_edges(Report &report, const DeviceGraph &graph, Candidates all, int64_t count,
                          Total total) {
    Device &device = report.device;
    Fault bad_weight = report.fault([&device, &graph](int64_t edge) {
        return ns_fail_weight(device.context, "edge_weight", edge,
                              read_float(device, graph.edge_weight, edge));
    });
    Fault bad_source = source_fault(report, graph);
    Fault bad_factor = report.fault([&device, &graph](int64_t edge) {
        int64_t node = read_entry(device, graph.row, edge);
        return ns_fail_weight(device.context, "node_weight", node,
                              read_float(device, graph.node_weight, node));
    });
    Span<uint8_t> flags = device.scratch<uint8_t>(count);
    for_each_element(device, all.bounds, count, [=] NS_DEVICE(Element candidate) {
        int64_t edge = all.edge(candidate);
        double weight = ns_weight_of_edge(&all.graph, edge);
        bad_weight.unless(weight != NS_BAD_EDGE_WEIGHT, edge);
        bad_source.unless(weight != NS_BAD_SOURCE, edge);
        bad_factor.unless(weight != NS_BAD_NODE_WEIGHT, edge);
        flags[candidate.at] = weight > 0;
    });
    Set eligible = set_of_flags(device, flags, total);
    Span<int64_t> bounds = device.scratch<int64_t>(all.bounds.size);
    Span<int64_t> listed = device.scratch<int64_t>(count);
    device.for_each(bounds.size,
                    [=] NS_DEVICE(int64_t s) { bounds[s] = eligible.rank(all.bounds[s]); });
    for_each_element(device, all.bounds, count, [=] NS_DEVICE(Element candidate) {
        if (eligible.has(candidate.at)) listed[eligible.rank(candidate.at)] = all.edge(candidate);
    });
    device.release(flags);
    release(device, eligible);
    return {all.graph, all.frontier, all.firsts, bounds, listed, all.seed};
}

void draw_by_race(Device &device, Candidates from, int64_t count, int64_t fanout,
                  Span<int64_t> out) {
    Span<uint64_t> arrivals = device.scratch<uint64_t>(count);
    for_each_element(device, from.bounds, count, [=] NS_DEVICE(Element candidate) {
        int64_t s = candidate.segment, counter = from.edge(candidate) - from.firsts[s];
        arrivals[candidate.at] = ns_arrival(from.stream(s), counter, from.weight(candidate.at));
    });
    for_each_member(device, smallest_of_each(device, from.bounds, arrivals, fanout),
                    [=] NS_DEVICE(int64_t i, int64_t rank) { out[rank] = from.listed[i]; });
    device.release(arrivals);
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
    Span<int64_t> shares = device.scratch<int64_t>(count),
                  running = device.scratch<int64_t>(count + 1);
    for_each_element(device, from.bounds, count, [=] NS_DEVICE(Element candidate) {
        int64_t s = candidate.segment, size = from.bounds[s + 1] - from.bounds[s];
        shares[candidate.at] = ns_shares(from.weight(candidate.at), heaviest[s], size);
    });
    fill_pointers(device, running, [=] NS_DEVICE(int64_t i) { return shares[i]; });
    device.release(shares);
    return running;
}

void draw_with_replacement(Device &device, Candidates from, int64_t count, Ints pointers,
                           Span<int64_t> out) {
    Ints running = ns_is_weighted(&from.graph) ? running_shares(device, from, count) : Ints{};
    for_each_element(device, pointers, out.size, [=] NS_DEVICE(Element slot) {
        int64_t s = slot.segment, first = from.bounds[s], size = from.bounds[s + 1] - first;
        auto before = [&](int64_t i) {
            return static_cast<int64_t>(ns_gap(running[first], running[first + i]));
        };
        int64_t rank =
            ns_draw_below(from.stream(s), slot.nth, running.exists() ? before(size) : size);
        if (running.exists())
            rank = count_leading(size, [&](int64_t i) { return before(i + 1) <= rank; });
        out[slot.at] = first + rank;
    });
    Sorted drawn = device.sort(out.as<const uint64_t>(), static_cast<uint64_t>(count - 1));
    for_each_element(device, pointers, out.size, [=] NS_DEVICE(Element slot) {
        auto at = static_cast<int64_t>(drawn.key(slot.at));
        out[slot.at] = from.edge({slot.segment, at - from.bounds[slot.segment], at});
    });
    device.release(drawn);
}

} // namespace

DeviceGraph input_graph(Device &device, ns_graph given) {
    DeviceGraph graph{
        input_matrix(device, given.colptr),      input_matrix(device, given.row),
        input_matrix(device, given.edge_weight), input_matrix(device, given.node_weight),
        input_matrix(device, given.edge_id),     given};
    graph.raw.colptr.data = graph.colptr.bytes.data;
    graph.raw.row.data = graph.row.bytes.data;
    graph.raw.edge_weight.data = graph.edge_weight.bytes.data;
    graph.raw.node_weight.data = graph.node_weight.bytes.data;
    graph.raw.edge_time.data = input_matrix(device, given.edge_time).bytes.data;
    graph.raw.edge_id.data = graph.edge_id.bytes.data;
    graph.raw.edge_mask = device.input(given.edge_mask, given.row.rows).data;
    return graph;
}

Fault source_fault(Report &report, const DeviceGraph &graph) {
    Device &device = report.device;
    return report.fault([&device, &graph](int64_t edge) {
        return ns_fail_index(device.context, "row", edge, read_entry(device, graph.row, edge),
                             graph.raw.sources);
    });
}

PickPlan plan_columns(Report &report, const DeviceGraph &graph, Ints frontier, ns_pick_rule rule) {
    Device &device = report.device;
    Fault malformed = report.fault([&device, &graph, frontier, rule](int64_t s) {
        int64_t node = ns_node_of(rule.keys, read_one(device, frontier, s));
        return ns_fail_segment(device.context, "colptr", node,
                               read_entry(device, graph.colptr, node),
                               read_entry(device, graph.colptr, node + 1), graph.row.rows);
    });
    ns_graph raw = graph.raw;
    Span<int64_t> firsts = device.scratch<int64_t>(frontier.size);
    auto degree_of = [=] NS_DEVICE(int64_t s) -> int64_t {
        int64_t key = frontier[s];
        if (key < 0 || ns_node_of(rule.keys, key) >= ns_node_count(&raw)) return 0;
        ns_column in = ns_in_time(&raw, rule, ns_column_of(&raw, rule.keys, key));
        firsts[s] = in.first;
        return malformed.unless(in.degree >= 0, s) ? in.degree : 0;
    };
    Span<int64_t> bounds = device.scratch<int64_t>(frontier.size + 1);
    PickPlan plan{};
    plan.firsts = firsts;
    plan.bounds = bounds;
    plan.candidates = report.total();
    fill_pointers(device, bounds, degree_of, plan.candidates);
    return plan;
}

PickPlan plan_picks(Report &report, const DeviceGraph &graph, Ints frontier, ns_pick_rule rule) {
    PickPlan plan = plan_columns(report, graph, frontier, rule);
    if (!is_filtered(graph, rule)) count_picks(report, graph, frontier, rule, plan);
    return plan;
}

Picks pick_edges(Report &report, const DeviceGraph &graph, Ints frontier, ns_pick_rule rule,
                 PickPlan plan) {
    Device &device = report.device;
    Candidates from{graph.raw, frontier, plan.firsts, plan.bounds.sub(0, frontier.size + 1),
                    {},        rule.seed};
    if (is_filtered(graph, rule)) {
        int64_t all = report[plan.candidates];
        plan.candidates = report.total();
        from = eligible_edges(report, graph, from, all, plan.candidates);
        plan.bounds = from.bounds;
        count_picks(report, graph, frontier, rule, plan);
        report.wait();
    }
    Ints pointers = plan.pointers.sub(0, frontier.size + 1);
    int64_t count = report[plan.candidates];
    Span<int64_t> edges = device.scratch<int64_t>(report[plan.picks]);
    if (edges.size == 0) return {pointers, edges};
    if (is_uniform_subset(graph, rule)) {
        draw_subsets(device, {from.bounds, pointers, frontier, rule.seed},
                     plan.steps.sub(0, pointers.size), {count, report[plan.step_count], edges.size},
                     [=] NS_DEVICE(int64_t slot, int64_t s, int64_t nth, int64_t at) {
                         edges[slot] = from.edge({s, nth, at});
                     });
    } else if (rule.replace) {
        draw_with_replacement(device, from, count, pointers, edges);
    } else {
        draw_by_race(device, from, count, rule.fanout, edges);
    }
    device.release(from.listed);
    return {pointers, edges};
}

} // namespace NS_NAMESPACE
