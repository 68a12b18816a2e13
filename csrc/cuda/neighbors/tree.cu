// Points are ordered along a Hilbert curve through the box of their cell, which is at first their
// batch item. Where an outlier leaves many different points with one key, those become a cell of
// their own, and the sort is repeated.
#include "cuda/neighbors/tree.cuh"

#include "cuda/kernels.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

// A longer run of equal keys is worth another round.
constexpr int64_t kLongestRun = 4 * NS_LEAF;
constexpr int64_t kNodesForOneBlock = 2 * Block::kSize;
// Near queries read the same leaves, which then stay in the cache. Fewer do not repay a sort.
constexpr int64_t kLeastOrderedQueries = 1 << 15;

// Skilling's method ("Programming the Hilbert curve", 2004), for `bits` bits on each axis.
NS_DEVICE uint64_t hilbert_key(uint32_t *steps, int64_t axes, int bits) {
    for (uint32_t bit = 1U << (bits - 1); bit > 1; bit >>= 1) {
        for (int64_t axis = 0; axis < axes; axis++) {
            uint32_t swapped = steps[axis] & bit ? 0 : (steps[0] ^ steps[axis]) & (bit - 1);
            steps[0] ^= steps[axis] & bit ? bit - 1 : swapped;
            steps[axis] ^= swapped;
        }
    }
    uint64_t key = 0;
    for (int bit = bits - 1; bit >= 0; bit--) {
        for (int64_t axis = 0; axis < axes; axis++) key = key << 1 | (steps[axis] >> bit & 1);
    }
    for (int shift = 1; shift < 64; shift *= 2) key ^= key >> shift;
    return key;
}

// Each point's cell, or nothing where there is one cell.
struct CurveCells {
    Span<int64_t> of_point;
    int64_t count;

    NS_DEVICE int64_t operator()(int64_t id) const { return of_point.exists() ? of_point[id] : 0; }
};

Set starts_of_runs(Device &device, Sorted sorted, int64_t count, Total total) {
    return set_where(
        device, count,
        [=] NS_DEVICE(int64_t at) { return at == 0 || sorted.key(at) != sorted.key(at - 1); },
        total);
}

Span<int64_t> number_runs(Device &device, Sorted sorted, Set starts, int64_t count) {
    Span<int64_t> runs = device.scratch<int64_t>(count);
    device.for_each(
        count, [=] NS_DEVICE(int64_t at) { runs[sorted.position(at)] = starts.rank(at + 1) - 1; });
    return runs;
}

Sorted sort_along_curve(Device &device, Matrix pos, int64_t axes, CurveCells cells) {
    Span<uint64_t> boxes = device.zeros<uint64_t>(cells.count * 2 * axes);
    device.accumulate<Join::kMax>(
        pos.rows * axes, boxes, [=] NS_DEVICE(const Totals<Join::kMax> &totals, int64_t i) {
            uint64_t key = ns_key_of_float(pos.as_float(i / axes * pos.columns + i % axes));
            int64_t at = 2 * (cells(i / axes) * axes + i % axes);
            totals.join(at, ~key);
            totals.join(at + 1, key);
        });
    // Fine enough that a surface has a few points to a key, as each 8 bits cost the sort a pass.
    int cell_bits = ns_bit_width(static_cast<uint64_t>(cells.count - 1));
    int64_t fine = ns_bit_width(static_cast<uint64_t>(pos.rows)) / ns_min(axes, 2) + 2;
    int bits = static_cast<int>(ns_min(ns_min(fine, 31), (63 - cell_bits) / axes));
    uint64_t largest = (static_cast<uint64_t>(cells.count) << (bits * axes)) - 1;
    Sorted sorted = sort_by(device, pos.rows, largest, [=] NS_DEVICE(int64_t id) {
        Span<const uint64_t> box = boxes.sub(2 * cells(id) * axes, 2 * axes);
        // Halves, so that no width overflows.
        auto low = [&](int64_t axis) { return ns_float_of_key(~box[2 * axis]) / 2; };
        double width = 0;
        for (int64_t axis = 0; axis < axes; axis++) {
            double side = ns_float_of_key(box[2 * axis + 1]) / 2 - low(axis);
            width = side > width ? side : width;
        }
        uint32_t steps[NS_MOST_INDEXED_AXES];
        for (int64_t axis = 0; axis < axes; axis++) {
            double share = (pos.as_float(id * pos.columns + axis) / 2 - low(axis)) / width;
            steps[axis] = share > 0 && share <= 1 ? uint32_t(share * ((1U << bits) - 1)) : 0;
        }
        return static_cast<uint64_t>(cells(id)) << (bits * axes) | hilbert_key(steps, axes, bits);
    });
    device.release(boxes);
    return sorted;
}

// Raises the flag to `mark` if a long run of equal keys holds different points.
void find_crowding(Device &device, Matrix pos, int64_t axes, Sorted sorted, Span<uint64_t> flag,
                   int64_t mark) {
    device.for_each(pos.rows - kLongestRun, [=] NS_DEVICE(int64_t at) {
        if (sorted.key(at) != sorted.key(at + kLongestRun)) return;
        int64_t a = sorted.position(at) * pos.columns, b = sorted.position(at + 1) * pos.columns;
        for (int64_t axis = 0; axis < axes; axis++) {
            if (pos.as_float(a + axis) / 2 != pos.as_float(b + axis) / 2)
                raise_to(flag[0], static_cast<uint64_t>(mark));
        }
    });
}

void check_coordinates(Report &report, Matrix pos, const char *name) {
    Fault fault = coordinate_fault(report, pos, name);
    report.device.for_each(pos.rows * pos.columns, [=] NS_DEVICE(int64_t i) {
        fault.unless(ns_is_finite(pos.as_float(i)), i);
    });
}

// By item, and within it along the curve. Equal points are in the order of their ids. It gives no
// records where the input's order stands.
Sorted order_cloud(Report &report, Matrix pos, Ints batch, const char *name, int64_t axes,
                   bool is_spatial) {
    Device &device = report.device;
    check_coordinates(report, pos, name);
    if (pos.rows == 0) return {};
    Sorted sorted{};
    CurveCells cells{{}, 1};
    if (batch.exists()) {
        Extent extent = extent_of(report, batch);
        report.wait();
        uint64_t low = report.low(extent), span = report.high(extent) - low;
        auto item_of = [=] NS_DEVICE(int64_t id) { return ns_key_of_integer(batch[id]) - low; };
        if (is_spatial && span < static_cast<uint64_t>(pos.rows)) {
            Span<int64_t> items = device.scratch<int64_t>(pos.rows);
            device.for_each(pos.rows,
                            [=] NS_DEVICE(int64_t id) { items[id] = int64_t(item_of(id)); });
            cells = {items, static_cast<int64_t>(span) + 1};
        } else {
            sorted = sort_by(device, pos.rows, span, item_of);
        }
    }
    if (!is_spatial) return sorted;
    Span<uint64_t> crowded = report.slots(1);
    Total runs = report.total();
    for (int64_t round = 1; round == 1 || report[crowded] == round - 1; round++) {
        if (sorted.records.exists()) {
            Set starts = starts_of_runs(device, sorted, pos.rows, runs);
            device.release(cells.of_point);
            cells.of_point = number_runs(device, sorted, starts, pos.rows);
            report.wait();
            cells.count = report[runs];
            release(device, starts);
            device.release(sorted);
        }
        sorted = sort_along_curve(device, pos, axes, cells);
        find_crowding(device, pos, axes, sorted, crowded, round);
        report.wait();
    }
    device.release(cells.of_point);
    return sorted;
}

} // namespace

ns_tree build_tree(Report &report, ns_cloud points, ns_matrix shape, bool is_spatial,
                   ns_result *kept) {
    Device &device = report.device;
    Matrix pos = input_matrix(device, points.pos);
    Ints batch = device.input(points.batch);
    Sorted order = order_cloud(report, pos, batch, points.name, shape.columns, is_spatial);

    ns_tree tree = ns_plan_tree(pos.rows, shape.columns, shape.type == NS_F64);
    int64_t positions = ns_nodes_on(&tree, 0) * NS_LEAF;
    tree.batch = batch.data;
    if (kept) {
        ns_lay_out_tree(&tree, device.result<char>(kept, ns_layout_of(&tree).end).data);
    } else {
        tree.ids = device.scratch<int32_t>(positions).data;
        tree.coordinates =
            device.scratch<char>(positions * tree.axes * ns_coordinate_bytes(&tree)).data;
    }
    device.for_each(positions, [=] NS_DEVICE(int64_t position) {
        int64_t at = ns_min(position, pos.rows - 1);
        int64_t id = order.records.exists() ? order.position(at) : at;
        ns_place_point(&tree, pos.through_row(id), position, id);
    });
    device.release(order);
    return tree;
}

void bound_nodes(Device &device, ns_tree &tree) {
    int64_t slots = ns_slot_of(&tree, tree.levels, 0);
    if (!tree.boxes) {
        tree.least_ids = device.scratch<int32_t>(slots).data;
        tree.boxes = device.scratch<char>(2 * slots * tree.axes * ns_coordinate_bytes(&tree)).data;
    }
    auto slots_on = [&](int level) { return ns_nodes_on(&tree, level + 1) * NS_FAN; };
    int wide_levels = 0;
    for (; wide_levels < tree.levels && slots_on(wide_levels) > kNodesForOneBlock; wide_levels++) {
        Jobs<int> level{{slots_on(wide_levels), wide_levels}};
        device.for_each(level,
                        [=] NS_DEVICE(int on, int64_t node) { ns_bound_node(&tree, on, node); });
    }
    device.for_each_team<Block>(1, [=] NS_DEVICE(Block block, Nothing, int64_t) {
        for (int level = wide_levels; level < tree.levels; level++) {
            block.each([&](int rank) {
                int64_t count = ns_nodes_on(&tree, level + 1) * NS_FAN;
                for (int64_t node = rank; node < count; node += Block::kSize) {
                    ns_bound_node(&tree, level, node);
                }
            });
            block.meet();
        }
    });
}

void point_tree(Device &device, ns_cloud points, ns_result *kept) {
    Report report(device, kSearchSlots);
    bool is_spatial = points.pos.columns <= NS_MOST_INDEXED_AXES;
    ns_tree tree = build_tree(report, points, points.pos, is_spatial, kept);
    bound_nodes(device, tree);
    report.settle();
}

SearchIndex build_index(Report &report, ns_search search, bool wants_order) {
    Device &device = report.device;
    ns_cloud queries = ns_queries_of(search);
    bool is_spatial = wants_order && queries.pos.columns <= NS_MOST_INDEXED_AXES;
    ns_tree tree;
    if (search.tree.data) {
        require(ns_open_tree(device.context, search, input_matrix(device, search.tree).bytes.data,
                             device.input(search.points.batch).data, &tree));
    } else {
        tree = build_tree(report, search.points, queries.pos, is_spatial);
        if (is_spatial) bound_nodes(device, tree);
    }
    SearchIndex index{tree,      input_matrix(device, queries.pos), {}, {}, ns_asks_itself(search),
                      is_spatial};
    Ints batch = device.input(queries.batch);
    if (tree.batch) {
        Span<ns_range> ranges = index.ranges = device.scratch<ns_range>(queries.pos.rows);
        device.for_each(ranges.size, [=] NS_DEVICE(int64_t id) {
            ranges[id] = ns_range_of_item(&tree, batch.exists() ? batch[id] : 0);
        });
    }
    if (is_spatial && queries.pos.rows >= kLeastOrderedQueries && !index.asks_itself) {
        index.order = order_cloud(report, index.queries, batch, queries.name, tree.axes, true);
    } else if (!index.asks_itself) {
        check_coordinates(report, index.queries, queries.name);
    }
    report.settle();
    return index;
}

} // namespace NS_NAMESPACE
