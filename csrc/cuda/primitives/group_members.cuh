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
        return ns_within(values[i], groups) ? values[i] : 0;
    }
};

// Waits only where the count of groups is NS_INFER, or is 0.
Index checked_index(Report &report, ns_ints index, int64_t groups);

struct Groups {
    Span<int64_t> pointers, order;
};

inline Groups scratch_groups(Device &device, int64_t groups, int64_t count) {
    return {device.scratch<int64_t>(groups + 1), device.scratch<int64_t>(count)};
}

// `out.order` has each element's group on entry. One past the last group puts an element in none.
void sort_into_groups(Device &device, Groups out);

// Lists the members of each group in ascending order.
template <typename Group> Groups fill_groups(Device &device, Groups out, Group group_of) {
    device.for_each(out.order.size, [=] NS_DEVICE(int64_t i) { out.order[i] = group_of(i); });
    sort_into_groups(device, out);
    return out;
}

// The positions of the k smallest keys of each segment, the earlier on a tie. Uses up the keys.
Set smallest_of_each(Device &device, Ints bounds, Span<uint64_t> keys, int64_t k);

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

// Follows the rule of NS_SUM_RUN, so no thread joins more values than that. A Reducer has a Value
// whose zero is neutral, load(position, column), join(a, b) and store(group, column, value, size).
template <typename Reducer>
void reduce_groups(Device &device, Ints pointers, int64_t count, int64_t columns, Reducer reducer) {
    Runs<typename Reducer::Value> below{{}, 1, columns};
    for (;;) {
        int64_t span = below.span * NS_SUM_RUN;
        device.for_each((pointers.size - 1) * columns, [=] NS_DEVICE(int64_t cell) {
            int64_t group = cell / columns, column = cell % columns;
            int64_t start = pointers[group], size = pointers[group + 1] - start;
            if (size > span || (below.span > 1 && size <= below.span)) return;
            reducer.store(group, column, fold(reducer, below, start, start, start + size, column),
                          size);
        });
        if (count <= span) return;
        int64_t cells = 2 * ns_ceil_div(count, span) * columns;
        Runs<typename Reducer::Value> runs{device.scratch<typename Reducer::Value>(cells), span,
                                           columns};
        device.for_each(cells, [=] NS_DEVICE(int64_t cell) {
            int64_t column = cell % columns, window = cell / columns / 2 * span;
            bool is_first = cell / columns % 2;
            // A large group that begins in the window holds its end; any other holds its start.
            int64_t group =
                segment_of(pointers, is_first ? ns_min(window + span, count) - 1 : window);
            int64_t start = pointers[group], stop = pointers[group + 1];
            if (stop - start <= span || is_first != (start >= window)) return;
            int64_t begin = is_first ? start : start + ns_ceil_div(window - start, span) * span;
            if (begin >= stop) return;
            runs.at(begin, is_first, column) =
                fold(reducer, below, start, begin, ns_min(begin + span, stop), column);
        });
        below = runs;
    }
}

} // namespace NS_NAMESPACE
