// Picking edges of all the nodes of a frontier at once.
#pragma once

#include "common/graph.h"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

struct DeviceGraph {
    Matrix colptr, row, edge_weight, node_weight;
    ns_graph raw; // The same, for the shared rules.
};

DeviceGraph input_graph(Device &device, ns_graph graph);

// A fault at an edge whose entry of row is no node.
Fault source_fault(Report &report, const DeviceGraph &graph);

struct PickRule {
    int64_t fanout;
    bool replace;
    uint64_t seed;
};

// For each node of a frontier: pointers to its candidate edges, to its picks, and to its steps of
// Floyd's method. Each has a total in a report.
struct PickPlan {
    Ints bounds, pointers, steps;
    Total candidates, picks, step_count;
};

// Queues the counting, and does not wait. Entries of the frontier that are no node have no edges,
// so its true length need not be known yet.
PickPlan plan_picks(Report &report, const DeviceGraph &graph, Ints frontier, PickRule rule);

// Frontier node i gives the edges from pointers[i], ascending.
struct Picks {
    Ints pointers, edges;
};

// After the plan's report has waited, with the frontier cut to its true length. Waits once where
// there are weights or a mask.
Picks pick_edges(Report &report, const DeviceGraph &graph, Ints frontier, PickRule rule,
                 PickPlan plan);

} // namespace NS_NAMESPACE
