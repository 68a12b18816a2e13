#include "cuda/primitives/rank.cuh"

#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

// Up to this many numbers for each key, a bitmap is smaller than a sort's buffers.
constexpr uint64_t kDenseSpread = 64;

Span<int64_t> make_last(Report &report, Total distinct, ns_result *result) {
    report.wait();
    Device &device = report.device;
    int64_t count = report[distinct];
    return result ? device.result<int64_t>(result, count) : device.scratch<int64_t>(count);
}

Span<int64_t> rank_by_bitmap(Report &report, Ints keys, int64_t low, int64_t high,
                             Span<int64_t> ranks, ns_result *result) {
    Device &device = report.device;
    int64_t range = keys.size && low <= high ? high - low + 1 : 0;
    Set set = empty_set(device, range);
    device.for_each(keys.size, [=] NS_DEVICE(int64_t i) {
        if (keys[i] >= low && keys[i] <= high) set.add(keys[i] - low);
    });
    Total distinct = report.total();
    count_members(device, set, distinct);
    Span<int64_t> last = make_last(report, distinct, result);
    device.clear(last);
    device.accumulate<Join::kMax>(keys.size, last.as<uint64_t>(),
                                  [=] NS_DEVICE(const Totals<Join::kMax> &totals, int64_t i) {
                                      int64_t rank = set.rank(keys[i] - low);
                                      ranks[i] = rank;
                                      totals.join(rank, static_cast<uint64_t>(i));
                                  });
    release(device, set);
    return last;
}

Span<int64_t> rank_by_sorting(Report &report, Ints keys, int64_t low, int64_t high,
                              Span<int64_t> ranks, ns_result *result) {
    Device &device = report.device;
    int64_t count = keys.size;
    Sorted sorted = sort_by(device, count, ns_gap(low, high),
                            [=] NS_DEVICE(int64_t i) { return ns_gap(low, keys[i]); });
    Total distinct = report.total();
    auto ends_run = [=] NS_DEVICE(int64_t i) {
        return i + 1 == count || sorted.key(i + 1) != sorted.key(i);
    };
    Set ends = set_where(device, count, ends_run, distinct);
    Span<int64_t> last = make_last(report, distinct, result);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        int64_t rank = ends.rank(i), position = sorted.position(i);
        if (ends.has(i)) last[rank] = position;
        ranks[position] = rank;
    });
    device.release(sorted);
    release(device, ends);
    return last;
}

} // namespace

Span<int64_t> rank_within(Report &report, Ints keys, int64_t low, int64_t high, Span<int64_t> ranks,
                          ns_result *result) {
    bool dense = keys.size == 0 || low > high ||
                 ns_gap(low, high) / kDenseSpread <= static_cast<uint64_t>(keys.size);
    return (dense ? rank_by_bitmap : rank_by_sorting)(report, keys, low, high, ranks, result);
}

Span<int64_t> rank(Device &device, Ints keys, Span<int64_t> ranks, ns_result *result) {
    Report report(device);
    Extent extent = extent_of(report, keys);
    report.wait();
    return rank_within(report, keys, ns_integer_of_key(report.low(extent)),
                       ns_integer_of_key(report.high(extent)), ranks, result);
}

} // namespace NS_NAMESPACE
