// Random walks, with a thread for each.
#include "common/random_walk.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/gather.cuh"

namespace NS_NAMESPACE {
namespace {

// Only a walk that meets a fault pays for a look at the whole graph, which throws at the first.
void check_walked_graph(Device &device, ns_out_edges names, Ints rowptr, Ints col) {
    Report report(device);
    Fault malformed = report.fault([&](int64_t node) {
        return fail_segment(device, rowptr, names.rowptr.name, node, col.size);
    });
    device.for_each(rowptr.size - 1, [=] NS_DEVICE(int64_t node) {
        malformed.unless(is_segment(rowptr, node, col.size), node);
    });
    extent_of_indices(report, col, names.col.name, rowptr.size - 1);
    report.wait();
}

} // namespace

void random_walk(Device &device, ns_out_edges graph, ns_ints given_starts, int64_t limit,
                 ns_walk_rules rules, ns_result *result_nodes, ns_result *result_edges) {
    Ints rowptr = device.input(graph.rowptr), col = device.input(graph.col);
    Ints starts = device.input(given_starts);
    graph.rowptr.data = rowptr.data;
    graph.col.data = col.data;
    graph.ids.data = device.input(graph.ids).data;
    ns_walker walker = ns_make_walker(graph, rules);

    Report report(device);
    Fault stray = report.index_fault(starts, given_starts.name, limit);
    Span<uint64_t> has_failed = report.slots(1);
    int64_t length = rules.length;
    Span<int64_t> nodes = device.result<int64_t>(result_nodes, starts.size, length + 1), edges;
    if (result_edges) edges = device.result<int64_t>(result_edges, starts.size, length);
    device.for_each(starts.size, [=] NS_DEVICE(int64_t walk) {
        int64_t previous = -1, node = starts[walk];
        if (!stray.unless(limit == NS_INFER ? node >= 0 : ns_within(node, limit), walk)) return;
        nodes[walk * (length + 1)] = node;
        for (int64_t step = 0; step < length; step++) {
            uint64_t stream = ns_step_stream(rules.seed, walk, step);
            int64_t edge = ns_choose_step(&walker, stream, previous, node);
            previous = node;
            node = ns_follow_step(&walker, node, edge);
            if (node == NS_BAD_GRAPH) return raise_to(has_failed[0], 1);
            nodes[walk * (length + 1) + step + 1] = node;
            if (edges.exists()) edges[walk * length + step] = ns_id_of_step(&walker, edge);
        }
    });
    report.wait();
    if (report[has_failed]) check_walked_graph(device, graph, rowptr, col);
}

} // namespace NS_NAMESPACE
