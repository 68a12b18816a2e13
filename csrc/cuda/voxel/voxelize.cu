// Numbering the cells that points fall in.
#include "common/lattice.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/rank.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {
namespace {

struct Cells {
    Matrix pos;
    ns_cell_rule rule;
    Span<const ns_axis> axes;

    NS_DEVICE int64_t operator()(int64_t row, int64_t d) const {
        int64_t i = row * pos.columns + d;
        return ns_cell(rule, &axes[d], ns_load_number(pos.through(i), pos.type, i));
    }
};

ns_number number_of_key(ns_type type, uint64_t key) {
    ns_number number;
    if (type == NS_I64) {
        number.integer = ns_integer_of_key(key);
    } else {
        number.floating = ns_float_of_key(key);
    }
    return number;
}

// `axes` is where the lattice keeps its axes.
ns_lattice measure(Device &device, Matrix pos, Ints batch, std::vector<ns_axis> &axes) {
    Report report(device, 2 * pos.columns + 4);
    Fault non_finite = coordinate_fault(report, pos);
    Extent box = find_extent(report, pos.rows, pos.columns, [=] NS_DEVICE(int64_t i) {
        if (pos.type == NS_I64) return ns_key_of_integer(pos.as_integer(i));
        double value = pos.as_float(i);
        non_finite.unless(ns_is_finite(value), i);
        return ns_key_of_float(value);
    });
    Extent items = extent_of_indices(report, batch, "batch", NS_INFER);
    report.wait();

    for (int64_t d = 0; d < pos.columns; d++) {
        ns_axis &axis = axes.emplace_back();
        axis.low = number_of_key(pos.type, report.low(box, d));
        axis.high = number_of_key(pos.type, report.high(box, d));
    }
    ns_lattice lattice{};
    lattice.rule.type = pos.type;
    lattice.dimensions = pos.columns;
    lattice.axes = axes.data();
    if (batch.exists()) {
        lattice.batch.low = number_of_key(NS_I64, report.low(items));
        lattice.batch.high = number_of_key(NS_I64, report.high(items));
    }
    return lattice;
}

void number_cells(Device &device, Cells cells, Ints batch, ns_axis items, Span<int64_t> ids) {
    device.for_each(ids.size, [=] NS_DEVICE(int64_t row) {
        int64_t id = batch.exists() ? (batch[row] - items.first) * items.stride : 0;
        for (int64_t d = 0; d < cells.axes.size; d++) {
            id += (cells(row, d) - cells.axes[d].first) * cells.axes[d].stride;
        }
        ids[row] = id;
    });
}

int64_t compress(Device &device, Span<int64_t> values) {
    Span<int64_t> last = rank(device, values, values, nullptr);
    device.release(last);
    return last.size;
}

// Where int64 cannot number the cells, it numbers the occupied ones, adding one axis at a time.
int64_t number_occupied_cells(Device &device, Cells cells, Ints batch, Span<int64_t> ids) {
    Span<int64_t> ranks = device.scratch<int64_t>(ids.size);
    device.for_each(ids.size,
                    [=] NS_DEVICE(int64_t row) { ids[row] = batch.exists() ? batch[row] : 0; });
    int64_t count = 0;
    for (int64_t d = cells.axes.size - 1; d >= 0; d--) {
        count = compress(device, ids);
        device.for_each(ids.size, [=] NS_DEVICE(int64_t row) { ranks[row] = cells(row, d); });
        int64_t distinct = compress(device, ranks);
        require(ns_multiply_cells(device.context, &count, distinct));
        device.for_each(
            ids.size, [=] NS_DEVICE(int64_t row) { ids[row] = ids[row] * distinct + ranks[row]; });
    }
    device.release(ranks);
    return count;
}

} // namespace

void grid_cluster(Device &device, ns_matrix given_pos, ns_grid grid, ns_ints given_batch,
                  ns_result *result) {
    Span<int64_t> ids = device.result<int64_t>(result, given_pos.rows);
    if (ids.size == 0) return;
    Matrix pos = input_matrix(device, given_pos);
    Ints batch = device.input(given_batch);
    std::vector<ns_axis> axes;
    ns_lattice lattice = measure(device, pos, batch, axes);
    require(ns_plan_grid(device.context, grid, &lattice));
    number_cells(device, {pos, lattice.rule, device.upload(axes)}, batch, lattice.batch, ids);
}

void voxelize(Device &device, ns_matrix given_pos, int precision, const double *size,
              ns_ints given_batch, ns_rounding rounding, ns_result *inverse, ns_result *result) {
    Span<int64_t> ids = device.result<int64_t>(inverse, given_pos.rows);
    if (ids.size == 0) return;
    Matrix pos = input_matrix(device, given_pos);
    Ints batch = device.input(given_batch);
    std::vector<ns_axis> axes;
    ns_lattice lattice = measure(device, pos, batch, axes);
    require(ns_plan_voxels(device.context, size, precision, rounding, &lattice));
    Cells cells{pos, lattice.rule, device.upload(axes)};
    int64_t count = lattice.cells;
    if (count > 0) {
        number_cells(device, cells, batch, lattice.batch, ids);
    } else {
        count = number_occupied_cells(device, cells, batch, ids);
    }
    Report report(device);
    Ints rows = rank_within(report, ids, 0, count - 1, ids, nullptr);
    Span<int64_t> coords = device.result<int64_t>(result, rows.size, pos.columns);
    device.for_each(coords.size, [=] NS_DEVICE(int64_t i) {
        coords[i] = cells(rows[i / pos.columns], i % pos.columns);
    });
}

} // namespace NS_NAMESPACE
