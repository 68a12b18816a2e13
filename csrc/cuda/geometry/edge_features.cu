// Features of edges, with a thread for each row.
#include "common/edge_features.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {
namespace {

ns_nodes nodes_on(Device &device, ns_nodes nodes) {
    nodes.pos.data = input_matrix(device, nodes.pos).bytes.data;
    nodes.normal = device.input(nodes.normal, 3 * nodes.count).data;
    for (const float *&log : nodes.logs) log = device.input(log, nodes.count).data;
    return nodes;
}

void check_within(Report &report, Ints values, const char *name, int64_t limit) {
    Fault fault = report.index_fault(values, name, limit);
    report.device.for_each(
        values.size, [=] NS_DEVICE(int64_t i) { fault.unless(ns_within(values[i], limit), i); });
}

} // namespace

void edge_features(Device &device, ns_edge_inputs in, ns_ints given_idx, int64_t padding,
                   ns_result *result) {
    Ints source = device.input(in.edges.source), target = device.input(in.edges.target);
    Ints idx = device.input(given_idx);
    int64_t directed = ns_directed_edges(&in), rows = idx.exists() ? idx.size : directed;
    if (!device.context->trusted) {
        Report report(device);
        check_within(report, source, in.edges.source.name, in.sources.count);
        check_within(report, target, in.edges.target.name, in.targets.count);
        check_within(report, idx, given_idx.name, directed);
        report.wait();
    }
    in.offsets = device.input(in.offsets, 7 * source.size).data;
    in.sources = nodes_on(device, in.sources);
    in.targets = nodes_on(device, in.targets);
    Span<float> out = device.result<float>(result, rows + padding, in.width);
    device.for_each(rows + padding, [=] NS_DEVICE(int64_t row) {
        float features[NS_MOST_EDGE_COLUMNS] = {};
        int64_t wanted = row >= rows ? -1 : idx.exists() ? idx[row] : row;
        if (ns_within(wanted, directed)) {
            bool is_reverse = wanted >= source.size;
            int64_t edge = is_reverse ? wanted - source.size : wanted;
            int64_t i = source[edge], j = target[edge];
            ns_edge_rows written = {is_reverse ? nullptr : features,
                                    is_reverse ? features : nullptr};
            if (ns_within(i, in.sources.count) && ns_within(j, in.targets.count)) {
                ns_put_edge_features(written, &in, edge, i, j, ns_shape_of_edge(&in, edge, i, j));
            }
        }
        for (int column = 0; column < in.width; column++) {
            out[row * in.width + column] = ns_one_nan(features[column]);
        }
    });
}

} // namespace NS_NAMESPACE
