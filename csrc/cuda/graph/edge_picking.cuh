// Picking edges of all the nodes of a frontier at once.
#pragma once

#include "common/hops.h"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

struct DeviceGraph {
    Matrix colptr, row, edge_weight, node_weight, edge_id;
    ns_graph raw; // The same, for the shared rules.
};

DeviceGraph input_graph(Device &device, ns_graph graph);

// A fault at an edge whose entry of row is no node.
Fault source_fault(Report &report, const DeviceGraph &graph);

// For each node of a frontier: its first candidate edge, and pointers to its candidates, to its
// picks, and to its steps of Floyd's method. Each of those three has a total in a report.
struct PickPlan {
    Ints firsts, bounds, pointers, steps;
    Total candidates, picks, step_count;
};

// Queues the counting, and does not wait. The frontier holds keys. Those that are no node have no
// edges, so its true length need not be known yet.
PickPlan plan_picks(Report &report, const DeviceGraph &graph, Ints frontier, ns_pick_rule rule);

// The part of that which finds the candidates.
PickPlan plan_columns(Report &report, const DeviceGraph &graph, Ints frontier, ns_pick_rule rule);

// Frontier node i gives the edges from pointers[i], ascending.
struct Picks {
    Ints pointers, edges;
};

// After the plan's report has waited, with the frontier cut to its true length. Waits once where
// there are weights or a mask.
Picks pick_edges(Report &report, const DeviceGraph &graph, Ints frontier, ns_pick_rule rule,
                 PickPlan plan);

} // namespace NS_NAMESPACE
