// Flagging the nodes that have an edge.
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

void linked_nodes(Device &device, ns_edges edges, int64_t nodes, ns_result *result) {
    Ints source = device.input(edges.source), target = device.input(edges.target);
    Report report(device);
    Fault stray_source = report.index_fault(source, edges.source.name, nodes);
    Fault stray_target = report.index_fault(target, edges.target.name, nodes);
    Span<uint8_t> flags = device.result<uint8_t>(result, nodes);
    device.clear(flags);
    device.for_each(source.size, [=] NS_DEVICE(int64_t edge) {
        int64_t from = source[edge], to = target[edge];
        if (stray_source.unless(ns_within(from, nodes), edge)) ns_raise_flag(&flags[from]);
        if (stray_target.unless(ns_within(to, nodes), edge)) ns_raise_flag(&flags[to]);
    });
    report.settle();
}

} // namespace NS_NAMESPACE
