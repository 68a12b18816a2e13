// One row for each group.
#include "cuda/group/group_sort.cuh"
#include "cuda/kernels.cuh"

namespace NS_NAMESPACE {
namespace {

struct Members {
    Matrix src;
    Ints order;
    ns_reduction reduction;
    Numbers<char> out;

    NS_DEVICE int64_t element(int64_t at, int64_t column) const {
        return order[at] * src.columns + column;
    }
};

struct RealSum : Members {
    using Value = double;
    NS_DEVICE Value load(int64_t at, int64_t column) const { return src.real(element(at, column)); }
    NS_DEVICE Value join(Value a, Value b) const { return a + b; }
    NS_DEVICE void store(int64_t group, int64_t column, Value total, int64_t size) const {
        int64_t cell = group * src.columns + column;
        ns_store_real_total(out.through(cell), src.type, cell, reduction, total, size);
    }
};

struct WholeSum : Members {
    using Value = __int128;
    NS_DEVICE Value load(int64_t at, int64_t column) const {
        return src.whole(element(at, column));
    }
    NS_DEVICE Value join(Value a, Value b) const { return a + b; }
    NS_DEVICE void store(int64_t group, int64_t column, Value total, int64_t size) const {
        int64_t cell = group * src.columns + column;
        ns_store_whole_total(out.through(cell), src.type, cell, reduction, total, size);
    }
};

struct Extreme : Members {
    using Value = uint64_t;
    NS_DEVICE Value load(int64_t at, int64_t column) const {
        int64_t i = element(at, column);
        return ns_extreme_key(src.through(i), src.type, i, reduction);
    }
    NS_DEVICE Value join(Value a, Value b) const { return a > b ? a : b; }
    NS_DEVICE void store(int64_t group, int64_t column, Value key, int64_t size) const {
        int64_t cell = group * src.columns + column;
        ns_store_extreme(out.through(cell), src.type, cell, reduction, key, size);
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

void reduce(Device &device, Matrix src, Index index, ns_reduction reduction, Numbers<char> out) {
    Groups groups = fill_groups(device, scratch_groups(device, index.groups, src.rows), index);
    Members members{src, groups.order, reduction, out};
    if (reduction == NS_FIRST || reduction == NS_LAST) {
        pick_rows(device, members, groups.pointers);
    } else if (reduction == NS_MIN || reduction == NS_MAX) {
        reduce_groups(device, groups.pointers, src.rows, src.columns, Extreme{members});
    } else if (ns_is_real(src.type)) {
        reduce_groups(device, groups.pointers, src.rows, src.columns, RealSum{members});
    } else {
        reduce_groups(device, groups.pointers, src.rows, src.columns, WholeSum{members});
    }
}

} // namespace

void aggregate(Device &device, ns_matrix given_src, ns_ints given_index, int64_t groups,
               ns_reduction reduction, ns_result *result) {
    Report report(device);
    Index index = checked_index(report, given_index, groups);
    Matrix src = input_matrix(device, given_src);
    Numbers<char> out = result_matrix(device, result, ns_reduced_type(src.type, reduction),
                                      index.groups, src.columns);
    if (reduction == NS_VOTE) {
        vote(device, src, index, out);
    } else {
        reduce(device, src, index, reduction, out);
    }
    report.settle();
}

} // namespace NS_NAMESPACE
