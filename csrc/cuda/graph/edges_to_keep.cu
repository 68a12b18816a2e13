// Filtering a list of edges.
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
