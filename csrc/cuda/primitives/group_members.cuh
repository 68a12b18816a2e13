// Sorting elements by group, and reducing each group in a fixed order.
#pragma once

#include "common/reduce.h"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {

// An index whose check is queued. Until the report's wait, a bad value reads as group 0.
struct Index {
    Ints values;
    int64_t groups;

    NS_DEVICE int64_t operator()(int64_t i) const {
        int64_t value = values[i];
        return ns_within(value, groups) ? value : 0;
    }
};

// Waits only where the count of groups is NS_INFER, or is 0.
Index checked_index(Report &report, ns_ints index, int64_t groups);

// The same in two steps, so that other checks can be queued between them and share the wait.
Extent queue_index_check(Report &report, ns_ints index, Ints values, int64_t groups);
Index finish_index_check(Report &report, ns_ints index, Ints values, int64_t groups, Extent extent);

// After the report's wait. Throws if the index is too sparse.
int64_t infer_groups(Report &report, ns_ints index, Extent extent);

// The members of each group, in ascending order.
struct Groups {
    Ints pointers;
    Sorted sorted;

    NS_DEVICE int64_t member(int64_t at) const { return sorted.position(at); }
};

// `pointers` has room for the groups' pointers.
Groups sort_into_groups(Device &device, Index index, Span<int64_t> pointers);

inline Groups sort_into_groups(Device &device, Index index) {
    return sort_into_groups(device, index, device.scratch<int64_t>(index.groups + 1));
}

// The positions of the k smallest keys of each segment, the earlier on a tie.
Set smallest_of_each(Device &device, Ints bounds, Span<const uint64_t> keys, int64_t k);

// The partial results of runs of `span` members, in groups that are larger than that.
template <typename Value> struct Runs {
    Span<Value> values;
    int64_t span, columns;

    // Two runs at most begin within `span` positions: a group's first, and one that is not.
    NS_DEVICE Value &at(int64_t position, bool is_first, int64_t column) const {
        return values[(2 * (position / span) + is_first) * columns + column];
    }
};

// Joins the members, or the runs of `below`, from `begin` to `end` of a group that begins at
// `start`.
template <typename Reducer>
NS_DEVICE typename Reducer::Value fold(const Reducer &reducer, Runs<typename Reducer::Value> below,
                                       int64_t start, int64_t begin, int64_t end, int64_t column) {
    typename Reducer::Value total{};
    for (int64_t at = begin; at < end; at += below.span) {
        total = reducer.join(total, below.span == 1 ? reducer.load(at, column)
                                                    : below.at(at, at == start, column));
    }
    return total;
}

// Makes one of the runs, of a group that is larger than they are.
template <typename Reducer, typename Value>
NS_DEVICE void make_run(const Reducer &reducer, Ints pointers, int64_t count, Runs<Value> below,
                        Runs<Value> runs, int64_t cell) {
    int64_t span = runs.span, column = cell % runs.columns, window = cell / runs.columns / 2 * span;
    bool is_first = cell / runs.columns % 2;
    // A large group that begins in the window holds its end; any other holds its start.
    int64_t group = segment_of(pointers, is_first ? ns_min(window + span, count) - 1 : window);
    int64_t start = pointers[group], stop = pointers[group + 1];
    if (stop - start <= span || is_first != (start >= window)) return;
    int64_t begin = is_first ? start : start + ns_ceil_div(window - start, span) * span;
    if (begin >= stop) return;
    runs.at(begin, is_first, column) =
        fold(reducer, below, start, begin, ns_min(begin + span, stop), column);
}

// Stores the group that begins in one window of `below`, if those runs are the last that it needs.
template <typename Reducer, typename Value>
NS_DEVICE void finish_group(const Reducer &reducer, Ints pointers, int64_t count, Runs<Value> below,
                            int64_t cell) {
    int64_t column = cell % below.columns, window = cell / below.columns * below.span;
    int64_t group = segment_of(pointers, ns_min(window + below.span, count) - 1);
    int64_t start = pointers[group], size = pointers[group + 1] - start;
    if (start < window || size <= below.span || size > below.span * NS_SUM_RUN) return;
    reducer.store(group, column, fold(reducer, below, start, start, start + size, column), size);
}

// Follows the rule of NS_SUM_RUN, so no thread joins more values than that. The Reducer is as for
// Device::fold_segments.
template <typename Reducer>
void reduce_groups(Device &device, Ints pointers, int64_t count, int64_t columns, Reducer reducer) {
    using Value = typename Reducer::Value;
    device.fold_segments(pointers, columns, NS_SUM_RUN, reducer);
    if (count <= NS_SUM_RUN) return;
    for (Runs<Value> below{{}, 1, columns}; count > below.span;) {
        int64_t span = below.span * NS_SUM_RUN;
        int64_t cells = count > span ? 2 * ns_ceil_div(count, span) * columns : 0;
        int64_t finishers = below.span > 1 ? ns_ceil_div(count, below.span) * columns : 0;
        Runs<Value> runs{device.scratch<Value>(cells), span, columns};
        device.for_each(cells + finishers, [=] NS_DEVICE(int64_t i) {
            if (i < cells) {
                make_run(reducer, pointers, count, below, runs, i);
            } else {
                finish_group(reducer, pointers, count, below, i - cells);
            }
        });
        device.release(below.values);
        below = runs;
    }
}

} // namespace NS_NAMESPACE
