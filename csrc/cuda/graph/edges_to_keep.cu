// Sorting and filtering a list of edges.
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"

namespace NS_NAMESPACE {
namespace {

void sort_by(Device &device, Ints values, Span<int64_t> &order) {
    Span<uint64_t> keys = device.scratch<uint64_t>(order.size);
    Ints before = order;
    device.for_each(keys.size,
                    [=] NS_DEVICE(int64_t i) { keys[i] = ns_key_of_whole(values[before[i]]); });
    device.sort(keys, order, 0, 64);
    device.release(keys);
}

} // namespace

void to_csc(Device &device, ns_edges edges, int64_t nodes, ns_result *colptr, ns_result *result_row,
            ns_result *perm) {
    Ints source = device.input(edges.source), target = device.input(edges.target);
    Report report(device);
    Extent sources = extent_of_indices(report, source, edges.source.name, nodes);
    Extent targets = extent_of_indices(report, target, edges.target.name, nodes);
    report.wait();
    if (nodes == NS_INFER) {
        int64_t largest =
            ns_max(ns_whole_of_key(report.high(sources)), ns_whole_of_key(report.high(targets)));
        require(ns_infer_nodes(device.context, edges, largest, &nodes));
    }
    Groups columns{device.result<int64_t>(colptr, nodes + 1),
                   device.result<int64_t>(perm, target.size)};
    fill_groups(device, columns, Index{target, nodes});
    Span<int64_t> row = device.result<int64_t>(result_row, source.size);
    device.for_each(row.size, [=] NS_DEVICE(int64_t i) { row[i] = source[columns.order[i]]; });
}

void edges_to_keep(Device &device, ns_edges edges, ns_edges excluded, ns_result *idx) {
    Ints source = device.input(edges.source), target = device.input(edges.target);
    Ints banned_source = device.input(excluded.source),
         banned_target = device.input(excluded.target);
    Span<int64_t> order = device.scratch<int64_t>(banned_source.size);
    device.for_each(order.size, [=] NS_DEVICE(int64_t i) { order[i] = i; });
    sort_by(device, banned_target, order);
    sort_by(device, banned_source, order);
    Set kept = set_where(device, source.size, [=] NS_DEVICE(int64_t e) {
        int64_t a = source[e], b = target[e];
        int64_t at = count_leading(order.size, [&](int64_t i) {
            int64_t other = banned_source[order[i]];
            return other != a ? other < a : banned_target[order[i]] < b;
        });
        return at == order.size || banned_source[order[at]] != a || banned_target[order[at]] != b;
    });
    list_members(device, kept, device.result<int64_t>(idx, device.read(last_of(kept.before))[0]));
}

} // namespace NS_NAMESPACE
