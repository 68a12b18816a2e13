#include "cuda/primitives/rank.cuh"

#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

// Up to this many numbers for each key, a bitmap is smaller than a sort's buffers.
constexpr uint64_t kDenseSpread = 64;

Span<int64_t> make_last(Device &device, Set distinct, ns_result *result) {
    int64_t count = device.read(last_of(distinct.before))[0];
    return result ? device.result<int64_t>(result, count) : device.scratch<int64_t>(count);
}

Span<int64_t> rank_by_bitmap(Device &device, Ints keys, int64_t low, int64_t high,
                             Span<int64_t> ranks, ns_result *result) {
    int64_t count = keys.size;
    Set set = empty_set(device, count ? high - low + 1 : 0);
    device.for_each(count, [=] NS_DEVICE(int64_t i) { set.add(keys[i] - low); });
    count_members(device, set);
    device.for_each(count, [=] NS_DEVICE(int64_t i) { ranks[i] = set.rank(keys[i] - low); });
    Span<int64_t> last = make_last(device, set, result);
    device.clear(last);
    // From the back, and only at the end of a run, so that a huge group makes few atomic writes.
    device.for_each(count, [=] NS_DEVICE(int64_t back) {
        int64_t i = count - 1 - back;
        if (back > 0 && ranks[i + 1] == ranks[i]) return;
        raise_to(last.as<uint64_t>()[ranks[i]], static_cast<uint64_t>(i));
    });
    release(device, set);
    return last;
}

Span<int64_t> rank_by_sorting(Device &device, Ints keys, int64_t low, int64_t high,
                              Span<int64_t> ranks, ns_result *result) {
    int64_t count = keys.size;
    Span<uint64_t> sorted = device.scratch<uint64_t>(count);
    Span<int64_t> order = device.scratch<int64_t>(count);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        sorted[i] = ns_gap(low, keys[i]);
        order[i] = i;
    });
    device.sort(sorted, order, 0, ns_bit_width(ns_gap(low, high)));
    Set ends = set_where(device, count, [=] NS_DEVICE(int64_t i) {
        return i + 1 == count || sorted[i + 1] != sorted[i];
    });
    Span<int64_t> last = make_last(device, ends, result);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        ranks[order[i]] = ends.rank(i);
        if (ends.has(i)) last[ends.rank(i)] = order[i];
    });
    device.release(sorted);
    device.release(order);
    release(device, ends);
    return last;
}

} // namespace

Span<int64_t> rank_within(Device &device, Ints keys, int64_t low, int64_t high, Span<int64_t> ranks,
                          ns_result *result) {
    bool dense =
        keys.size == 0 || ns_gap(low, high) / kDenseSpread <= static_cast<uint64_t>(keys.size);
    return (dense ? rank_by_bitmap : rank_by_sorting)(device, keys, low, high, ranks, result);
}

Span<int64_t> rank(Device &device, Ints keys, Span<int64_t> ranks, ns_result *result) {
    Report report(device);
    Extent extent = extent_of(report, keys);
    report.wait();
    return rank_within(device, keys, ns_whole_of_key(report.low(extent)),
                       ns_whole_of_key(report.high(extent)), ranks, result);
}

} // namespace NS_NAMESPACE
