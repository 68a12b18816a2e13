#include "cuda/group/group_sort.cuh"

#include "cuda/kernels.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

// The elements by group, then by the value in one column, then by position.
struct Tally {
    Matrix values;
    int64_t column;
    Index index;
    Groups groups;

    NS_DEVICE int64_t value(int64_t at) const {
        return values.whole(groups.order[at] * values.columns + column);
    }
    NS_DEVICE int64_t group(int64_t at) const { return index(groups.order[at]); }
    NS_DEVICE bool same_run(int64_t a, int64_t b) const {
        return value(a) == value(b) && group(a) == group(b);
    }
};

Tally sort_by_group_and_value(Device &device, Matrix values, int64_t column, Index index) {
    int64_t count = values.rows;
    int bits = 8 * static_cast<int>(ns_type_bytes(values.type));
    bool is_signed = values.type == NS_I8 || values.type == NS_I16 || values.type >= NS_I32;
    uint64_t flip = is_signed ? uint64_t{1} << (bits - 1) : 0;
    Span<uint64_t> keys = device.scratch<uint64_t>(count);
    Span<int64_t> by_value = device.scratch<int64_t>(count);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        keys[i] = static_cast<uint64_t>(values.whole(i * values.columns + column)) ^ flip;
        by_value[i] = i;
    });
    device.sort(keys, by_value, 0, bits);
    device.release(keys);
    Groups groups = fill_groups(device, scratch_groups(device, index.groups, count),
                                [=] NS_DEVICE(int64_t i) { return index(by_value[i]); });
    device.for_each(count,
                    [=] NS_DEVICE(int64_t i) { groups.order[i] = by_value[groups.order[i]]; });
    device.release(by_value);
    return {values, column, index, groups};
}

struct Election {
    struct Value {
        int64_t votes, candidate;
    };
    Tally tally;
    Numbers<char> out;

    // The first element of a run has all its votes.
    NS_DEVICE Value load(int64_t at, int64_t) const {
        if (at > 0 && tally.same_run(at - 1, at)) return {};
        int64_t left = tally.groups.pointers[tally.group(at) + 1] - at, candidate = tally.value(at);
        return {count_leading(left, [&](int64_t i) { return tally.value(at + i) == candidate; }),
                candidate};
    }
    NS_DEVICE Value join(Value a, Value b) const { return b.votes > a.votes ? b : a; }
    NS_DEVICE void store(int64_t group, int64_t, Value winner, int64_t) const {
        int64_t cell = group * out.columns + tally.column;
        ns_store_whole(out.through(cell), out.type, cell, winner.candidate);
    }
};

} // namespace

void vote(Device &device, Matrix src, Index index, Numbers<char> out) {
    for (int64_t column = 0; column < src.columns; column++) {
        Tally tally = sort_by_group_and_value(device, src, column, index);
        reduce_groups(device, tally.groups.pointers, src.rows, 1, Election{tally, out});
        device.release(tally.groups.pointers);
        device.release(tally.groups.order);
    }
}

void instance_overlaps(Device &device, ns_ints given_index, ns_ints obj, ns_ints given_count,
                       ns_ints given_y, int64_t groups, ns_overlaps out) {
    Report report(device);
    Index index = checked_index(report, given_index, groups);
    int64_t size = obj.count;
    Span<int64_t> pointers = device.result<int64_t>(out.pointers, index.groups + 1);
    Tally tally = sort_by_group_and_value(device, input_matrix(device, {obj.data, NS_I64, size, 1}),
                                          0, index);
    Set ends = set_where(device, size, [=] NS_DEVICE(int64_t at) {
        return at + 1 == size || !tally.same_run(at, at + 1);
    });
    device.for_each(pointers.size, [=] NS_DEVICE(int64_t group) {
        pointers[group] = ends.rank(tally.groups.pointers[group]);
    });
    Ints count = device.input(given_count), y = device.input(given_y), order = tally.groups.order;
    Span<int64_t> running = device.scratch<int64_t>(size + 1);
    fill_pointers(device, running, [=] NS_DEVICE(int64_t at) { return count[order[at]]; });
    Span<uint64_t> total = report.watch(last_of(ends.before));
    report.wait();

    int64_t pairs = report[total];
    Span<int64_t> objects = device.result<int64_t>(out.obj, pairs);
    Span<int64_t> sums = device.result<int64_t>(out.count, pairs);
    Span<int64_t> labels = device.result<int64_t>(out.y, pairs),
                  last = device.scratch<int64_t>(pairs);
    list_members(device, ends, last);
    device.for_each(pairs, [=] NS_DEVICE(int64_t pair) {
        int64_t at = last[pair], start = pair ? last[pair - 1] + 1 : 0;
        objects[pair] = tally.value(at);
        sums[pair] = static_cast<int64_t>(ns_gap(running[start], running[at + 1]));
        labels[pair] = y[order[at]];
    });
}

} // namespace NS_NAMESPACE
