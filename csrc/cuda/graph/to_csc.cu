// Sorting edges by their target.
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"

namespace NS_NAMESPACE {

void to_csc(Device &device, ns_edges edges, int64_t nodes, ns_result *colptr, ns_result *result_row,
            ns_result *perm) {
    Ints source = device.input(edges.source), target = device.input(edges.target);
    Report report(device);
    Extent sources = extent_of_indices(report, source, edges.source.name, nodes);
    Extent targets = extent_of_indices(report, target, edges.target.name, nodes);
    report.wait();
    if (nodes == NS_INFER) {
        int64_t largest = ns_max(ns_integer_of_key(report.high(sources)),
                                 ns_integer_of_key(report.high(targets)));
        require(ns_infer_nodes(device.context, edges, largest, &nodes));
    }
    Groups columns =
        sort_into_groups(device, {target, nodes}, device.result<int64_t>(colptr, nodes + 1));
    Span<int64_t> order = device.result<int64_t>(perm, target.size);
    Span<int64_t> row = device.result<int64_t>(result_row, source.size);
    device.for_each(row.size, [=] NS_DEVICE(int64_t at) {
        int64_t edge = columns.member(at);
        order[at] = edge;
        row[at] = source[edge];
    });
}

} // namespace NS_NAMESPACE
