// Making edges undirected and distinct, by sorting their keys.
#include "common/edge_keys.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {

void rank_edges(Device &device, ns_edges edges, int64_t nodes, ns_trimmed_edges out) {
    Ints source = device.input(edges.source), target = device.input(edges.target);
    int64_t count = source.size;
    int bits = ns_end_bits(nodes);
    Report report(device);
    Fault stray_source = report.index_fault(source, edges.source.name, nodes);
    Fault stray_target = report.index_fault(target, edges.target.name, nodes);
    Sorted sorted = sort_by(device, count, ns_largest_edge_key(nodes), [=] NS_DEVICE(int64_t edge) {
        bool is_valid = stray_source.unless(ns_within(source[edge], nodes), edge) &&
                        stray_target.unless(ns_within(target[edge], nodes), edge);
        return is_valid ? ns_edge_key(source[edge], target[edge], bits) : 0;
    });
    // The sort is stable, so a run of equal keys ends with its last edge.
    auto ends_run = [=] NS_DEVICE(int64_t at) {
        uint64_t key = sorted.key(at);
        return !ns_is_self_loop(key, bits) && (at + 1 == count || sorted.key(at + 1) != key);
    };
    Total total = report.total();
    Set run_ends = set_where(device, count, ends_run, total);
    report.wait();
    int64_t distinct = report[total];
    Span<int64_t> places = device.result<int64_t>(out.places, count);
    Span<int64_t> ends = device.result<int64_t>(out.edge_index, distinct, 2);
    Span<int64_t> last = device.result<int64_t>(out.last, distinct);
    device.for_each(count, [=] NS_DEVICE(int64_t at) {
        uint64_t key = sorted.key(at);
        int64_t edge = sorted.position(at), place = run_ends.rank(at);
        places[edge] = ns_is_self_loop(key, bits) ? distinct : place;
        if (!run_ends.has(at)) return;
        ends[place] = ns_lower_end(key, bits);
        ends[distinct + place] = ns_higher_end(key, bits);
        last[place] = edge;
    });
}

} // namespace NS_NAMESPACE
