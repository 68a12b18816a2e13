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

// Frontier node i gives the edges from pointers[i], ascending.
struct Picks {
    Ints pointers;
    Span<int64_t> edges;
};

// Waits once, and once more where there are weights or a mask.
Picks pick_edges(Device &device, const DeviceGraph &graph, Ints frontier, int64_t fanout,
                 bool replace, uint64_t seed);

} // namespace NS_NAMESPACE
