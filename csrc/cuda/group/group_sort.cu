#include "cuda/group/group_sort.cuh"

#include "cuda/kernels.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

// From this many values, a wait to learn their range costs less than sorting by all of their bits.
constexpr int64_t kWorthAWait = 1 << 15;

// Keys, as by ns_key_of_integer, between which all values lie.
struct Range {
    uint64_t low, high;
};

Range range_of_type(ns_type type) {
    int bits = 8 * static_cast<int>(ns_type_bytes(type));
    bool is_signed = type == NS_I8 || type == NS_I16 || type >= NS_I32;
    uint64_t low = NS_SIGN_BIT - (is_signed ? uint64_t{1} << (bits - 1) : 0);
    return {low, low + (UINT64_MAX >> (64 - bits))};
}

Extent extent_of_integers(Report &report, Matrix values) {
    return find_extent(report, values.rows * values.columns, 1, [=] NS_DEVICE(int64_t i) {
        return ns_key_of_integer(values.as_integer(i));
    });
}

// The elements by group, then by the value in one column, then by position. Where one key holds
// both, it is one sort. Otherwise `sorted` has the groups, in the order of `by_value`.
struct Tally {
    Sorted sorted, by_value;
    uint64_t low;
    int value_bits;

    NS_DEVICE uint64_t offset(int64_t at) const {
        if (by_value.records.exists()) return by_value.key(sorted.position(at));
        return sorted.key(at) & ((uint64_t{1} << value_bits) - 1);
    }
    NS_DEVICE int64_t value(int64_t at) const { return ns_integer_of_key(low + offset(at)); }
    NS_DEVICE int64_t group(int64_t at) const {
        return static_cast<int64_t>(sorted.key(at) >> value_bits);
    }
    NS_DEVICE int64_t element(int64_t at) const {
        int64_t position = sorted.position(at);
        return by_value.records.exists() ? by_value.position(position) : position;
    }
    NS_DEVICE bool same_run(int64_t a, int64_t b) const {
        return sorted.key(a) == sorted.key(b) && offset(a) == offset(b);
    }
    NS_DEVICE int64_t start_of(int64_t wanted) const {
        return count_leading(sorted.records.size, [&](int64_t at) { return group(at) < wanted; });
    }
};

Tally sort_by_group_and_value(Device &device, Matrix values, int64_t column, Range range,
                              Index index) {
    auto offset_of = [=] NS_DEVICE(int64_t i) {
        return ns_key_of_integer(values.as_integer(i * values.columns + column)) - range.low;
    };
    uint64_t widest = range.high - range.low;
    auto last_group = static_cast<uint64_t>(ns_max(index.groups - 1, 0));
    int bits = ns_bit_width(widest);
    if (bits + ns_bit_width(last_group) < 64) {
        auto key_of = [=] NS_DEVICE(int64_t i) {
            return static_cast<uint64_t>(index(i)) << bits | offset_of(i);
        };
        return {
            sort_by(device, values.rows, last_group << bits | widest, key_of), {}, range.low, bits};
    }
    Sorted by_value = sort_by(device, values.rows, widest, offset_of);
    auto group_of = [=] NS_DEVICE(int64_t at) { return index(by_value.position(at)); };
    return {sort_by(device, values.rows, last_group, group_of), by_value, range.low, 0};
}

struct Election {
    struct Value {
        int64_t votes, candidate;
    };
    Tally tally;
    Ints pointers;
    int64_t column;
    Numbers<char> out;

    // The first element of a run has all its votes.
    NS_DEVICE Value load(int64_t at, int64_t) const {
        if (at > 0 && tally.same_run(at - 1, at)) return {};
        int64_t left = pointers[tally.group(at) + 1] - at, candidate = tally.value(at);
        return {count_leading(left, [&](int64_t i) { return tally.value(at + i) == candidate; }),
                candidate};
    }
    NS_DEVICE Value join(Value a, Value b) const { return b.votes > a.votes ? b : a; }
    NS_DEVICE void store(int64_t group, int64_t, Value winner, int64_t) const {
        int64_t cell = group * out.columns + column;
        ns_store_integer(out.through(cell), out.type, cell, winner.candidate);
    }
};

} // namespace

void vote(Device &device, Matrix src, Index index, Numbers<char> out) {
    Range range = range_of_type(src.type);
    if (ns_type_bytes(src.type) > 2 && src.rows * src.columns >= kWorthAWait) {
        Report report(device);
        Extent extent = extent_of_integers(report, src);
        report.wait();
        range = {report.low(extent), report.high(extent)};
    }
    Span<int64_t> pointers = device.scratch<int64_t>(index.groups + 1);
    for (int64_t column = 0; column < src.columns; column++) {
        Tally tally = sort_by_group_and_value(device, src, column, range, index);
        device.for_each(pointers.size,
                        [=] NS_DEVICE(int64_t group) { pointers[group] = tally.start_of(group); });
        reduce_groups(device, pointers, src.rows, 1, Election{tally, pointers, column, out});
        device.release(tally.sorted);
        device.release(tally.by_value);
    }
    device.release(pointers);
}

void instance_overlaps(Device &device, ns_ints given_index, ns_ints given_obj, ns_ints given_count,
                       ns_ints given_y, int64_t groups, ns_overlaps out) {
    Report report(device);
    int64_t size = given_obj.count;
    Matrix obj = input_matrix(device, {given_obj.data, NS_I64, size, 1});
    Ints values = device.input(given_index);
    Extent members = queue_index_check(report, given_index, values, groups);
    bool measures = size > 0 && (groups == NS_INFER || size >= kWorthAWait);
    Extent ids = measures ? extent_of_integers(report, obj) : Extent{};
    Index index = finish_index_check(report, given_index, values, groups, members);
    if (measures && groups != NS_INFER) report.wait();
    Range range = measures ? Range{report.low(ids), report.high(ids)} : range_of_type(NS_I64);

    Span<int64_t> pointers = device.result<int64_t>(out.pointers, index.groups + 1);
    Tally tally = sort_by_group_and_value(device, obj, 0, range, index);
    Total pairs = report.total();
    Ints count = device.input(given_count), y = device.input(given_y);
    Fault too_large = report.fault([&](int64_t i) {
        return ns_fail_count(device.context, given_count, i, read_one(device, count, i));
    });
    int64_t most = INT64_MAX / ns_max(size, 1);
    auto ends_run = [=] NS_DEVICE(int64_t at) {
        too_large.unless(count[at] >= -most && count[at] <= most, at);
        return at + 1 == size || !tally.same_run(at, at + 1);
    };
    Set ends = set_where(device, size, ends_run, pairs);
    device.for_each(pointers.size, [=] NS_DEVICE(int64_t group) {
        pointers[group] = ends.rank(tally.start_of(group));
    });
    report.wait();

    Span<int64_t> objects = device.result<int64_t>(out.obj, report[pairs]);
    Span<uint64_t> sums = device.result<uint64_t>(out.count, objects.size);
    Span<int64_t> labels = device.result<int64_t>(out.y, objects.size);
    device.clear(sums);
    device.accumulate<Join::kSum>(size, sums,
                                  [=] NS_DEVICE(const Totals<Join::kSum> &totals, int64_t at) {
                                      int64_t pair = ends.rank(at), element = tally.element(at);
                                      if (ends.has(at)) {
                                          objects[pair] = tally.value(at);
                                          labels[pair] = y[element];
                                      }
                                      totals.join(pair, static_cast<uint64_t>(count[element]));
                                  });
}

} // namespace NS_NAMESPACE
