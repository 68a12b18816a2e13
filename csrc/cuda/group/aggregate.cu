// One row for each group.
#include "cuda/group/group_sort.cuh"
#include "cuda/kernels.cuh"

namespace NS_NAMESPACE {
namespace {

struct Members {
    Matrix src;
    Sorted sorted;
    ns_reduction reduction;
    Numbers<char> out;

    NS_DEVICE int64_t element(int64_t at, int64_t column) const {
        return sorted.position(at) * src.columns + column;
    }
};

struct FloatSum : Members {
    using Value = double;
    NS_DEVICE Value load(int64_t at, int64_t column) const {
        return src.as_float(element(at, column));
    }
    NS_DEVICE Value join(Value a, Value b) const { return a + b; }
    NS_DEVICE void store(int64_t group, int64_t column, Value total, int64_t size) const {
        int64_t cell = group * src.columns + column;
        ns_store_float_total(out.through(cell), src.type, cell, reduction, total, size);
    }
};

struct IntegerSum : Members {
    using Value = __int128;
    Fault overflow; // Absent where the result needs no check.

    NS_DEVICE Value load(int64_t at, int64_t column) const {
        return src.as_integer(element(at, column));
    }
    NS_DEVICE Value join(Value a, Value b) const { return a + b; }
    NS_DEVICE void store(int64_t group, int64_t column, Value total, int64_t size) const {
        int64_t cell = group * src.columns + column;
        if (overflow.slot.exists()) overflow.unless(ns_fits_int64(total), cell);
        ns_store_integer_total(out.through(cell), src.type, cell, reduction, total, size);
    }
};

void pick_rows(Device &device, Members members, Ints pointers) {
    int64_t bytes = members.src.columns;
    device.for_each(members.out.bytes.size, [=] NS_DEVICE(int64_t cell) {
        int64_t start = pointers[cell / bytes], stop = pointers[cell / bytes + 1];
        int64_t at = members.reduction == NS_FIRST ? start : stop - 1;
        members.out.bytes[cell] =
            start == stop ? char{0} : members.src.bytes[members.element(at, cell % bytes)];
    });
}

// The sums wrap around, so no order of adding can change them.
void add_integers(Device &device, Matrix src, Index index, Span<uint64_t> sums) {
    device.clear(sums);
    device.accumulate<Join::kSum>(
        src.rows * src.columns, sums, [=] NS_DEVICE(const Totals<Join::kSum> &totals, int64_t i) {
            totals.join(index(i / src.columns) * src.columns + i % src.columns,
                        static_cast<uint64_t>(src.as_integer(i)));
        });
}

// As add_integers, for fewer than 2^32 rows, but reports the sums that do not fit. A second sum, of
// the values' high 32 bits, cannot wrap around, and the two together give the exact total.
void add_checked(Device &device, Matrix src, Index index, Span<uint64_t> out, Fault overflow) {
    int64_t cells = out.size;
    Span<uint64_t> sums = device.zeros<uint64_t>(2 * cells);
    device.accumulate<Join::kSum>(
        src.rows * src.columns, sums, [=] NS_DEVICE(const Totals<Join::kSum> &totals, int64_t i) {
            int64_t cell = index(i / src.columns) * src.columns + i % src.columns;
            int64_t value = src.as_integer(i), high = value >> 32;
            totals.join(cell, static_cast<uint64_t>(value));
            if (high != 0) totals.join(cells + cell, static_cast<uint64_t>(high));
        });
    device.for_each(cells, [=] NS_DEVICE(int64_t cell) {
        uint64_t wrapped = sums[cell], high = sums[cells + cell], low = wrapped - (high << 32);
        __int128 total =
            static_cast<__int128>(static_cast<int64_t>(high)) * (int64_t{1} << 32) + low;
        overflow.unless(ns_fits_int64(total), cell);
        out[cell] = wrapped;
    });
    device.release(sums);
}

void find_extremes(Device &device, Matrix src, Index index, ns_reduction reduction,
                   Numbers<char> out) {
    int64_t cells = out.rows * out.columns;
    Span<uint64_t> keys = device.zeros<uint64_t>(cells);
    // One end of int64 has the key 0, which otherwise means an empty group.
    Span<uint8_t> has_zero = device.zeros<uint8_t>(src.type == NS_I64 ? cells : 0);
    device.accumulate<Join::kMax>(
        src.rows * src.columns, keys, [=] NS_DEVICE(const Totals<Join::kMax> &totals, int64_t i) {
            int64_t cell = index(i / src.columns) * src.columns + i % src.columns;
            uint64_t key = ns_extreme_key(src.through(i), src.type, i, reduction);
            if (key == 0) has_zero[cell] = 1;
            totals.join(cell, key);
        });
    device.for_each(cells, [=] NS_DEVICE(int64_t cell) {
        bool has_members = keys[cell] != 0 || (has_zero.size > 0 && has_zero[cell]);
        ns_store_extreme(out.through(cell), src.type, cell, reduction, keys[cell], has_members);
    });
    device.release(keys);
    device.release(has_zero);
}

// `groups` is made by the first reduction that needs the members in order.
void reduce(Report &report, ns_aggregand given, Index index, Groups &groups) {
    Device &device = report.device;
    Matrix src = input_matrix(device, given.src);
    ns_reduction reduction = given.reduction;
    Numbers<char> out = result_matrix(device, given.out, ns_reduced_type(src.type, reduction),
                                      index.groups, src.columns);
    if (reduction == NS_VOTE) return vote(device, src, index, out);
    if (reduction == NS_MIN || reduction == NS_MAX) {
        return find_extremes(device, src, index, reduction, out);
    }
    Fault overflow{};
    if (reduction == NS_SUM && !ns_is_float(src.type)) {
        Span<uint64_t> sums = out.bytes.as<uint64_t>();
        if (device.context->trusted || !ns_sum_may_overflow(src.type, src.rows)) {
            return add_integers(device, src, index, sums);
        }
        overflow = report.fault([&device, columns = src.columns](int64_t cell) {
            return ns_fail_sum(device.context, cell, columns);
        });
        if (src.rows <= UINT32_MAX) return add_checked(device, src, index, sums, overflow);
    }
    if (!groups.pointers.exists()) groups = sort_into_groups(device, index);
    Members members{src, groups.sorted, reduction, out};
    if (reduction == NS_FIRST || reduction == NS_LAST) {
        pick_rows(device, members, groups.pointers);
    } else if (ns_is_float(src.type)) {
        reduce_groups(device, groups.pointers, src.rows, src.columns, FloatSum{members});
    } else {
        reduce_groups(device, groups.pointers, src.rows, src.columns,
                      IntegerSum{members, overflow});
    }
}

} // namespace

void aggregate_each(Device &device, const ns_aggregand *aggregands, int count, ns_ints given_index,
                    int64_t group_count) {
    Report report(device, 16 + count);
    Index index = checked_index(report, given_index, group_count);
    Groups groups{};
    for (int i = 0; i < count; i++) reduce(report, aggregands[i], index, groups);
    report.settle();
}

void aggregate(Device &device, ns_matrix src, ns_ints index, int64_t groups, ns_reduction reduction,
               ns_result *result) {
    ns_aggregand only{src, reduction, result};
    aggregate_each(device, &only, 1, index, groups);
}

} // namespace NS_NAMESPACE
