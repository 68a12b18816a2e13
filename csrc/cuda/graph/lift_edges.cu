// Lifting edges to the parents of their ends.
#include "cuda/kernels.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {

void lift_edges(Device &device, ns_edges edges, ns_ints given_parents, ns_result *edge_index,
                ns_result *positions) {
    Ints source = device.input(edges.source), target = device.input(edges.target);
    Ints parents = device.input(given_parents);
    Report report(device);
    Fault stray_source = report.index_fault(source, edges.source.name, parents.size);
    Fault stray_target = report.index_fault(target, edges.target.name, parents.size);
    auto crosses = [=] NS_DEVICE(int64_t edge) {
        return stray_source.unless(ns_within(source[edge], parents.size), edge) &&
               stray_target.unless(ns_within(target[edge], parents.size), edge) &&
               parents[source[edge]] != parents[target[edge]];
    };
    Total total = report.total();
    Set kept = set_where(device, source.size, crosses, total);
    report.wait();
    Span<int64_t> ends = device.result<int64_t>(edge_index, report[total], 2);
    Span<int64_t> idx = device.result<int64_t>(positions, report[total]);
    for_each_member(device, kept, [=] NS_DEVICE(int64_t edge, int64_t slot) {
        ends[slot] = parents[source[edge]];
        ends[idx.size + slot] = parents[target[edge]];
        idx[slot] = edge;
    });
}

} // namespace NS_NAMESPACE
