// The terrain model. Each pass is a launch, with a thread for each cell or line.
#include "common/terrain.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {
namespace {

// Also gives the least height.
ns_terrain_layout plan_terrain(Device &device, Matrix pos, double &lowest) {
    Report report(device);
    Fault non_finite = coordinate_fault(report, pos);
    Extent box = find_extent(report, pos.rows, 3, [=] NS_DEVICE(int64_t i) {
        double value = pos.as_float(i);
        non_finite.unless(ns_is_finite(value), i);
        return ns_key_of_float(value);
    });
    report.wait();
    double low[3], high[3];
    for (int axis = 0; axis < 3; axis++) {
        low[axis] = ns_float_of_key(report.low(box, axis));
        high[axis] = ns_float_of_key(report.high(box, axis));
    }
    ns_terrain_layout layout;
    require(ns_plan_terrain(device.context, low, high, &layout));
    lowest = low[2] + 0.0;
    return layout;
}

// A height and a place do not fit one atomic, so the least height is found first, and then the
// least place that has it. Both are held as complements, so that 0 stands for none.
void find_lowest_points(Device &device, Matrix pos, ns_window grid, ns_terrain_memory memory) {
    Span<uint64_t> heights = device.zeros<uint64_t>(grid.columns * grid.rows);
    Span<uint64_t> places = device.zeros<uint64_t>(heights.size);
    device.for_each(pos.rows, [=] NS_DEVICE(int64_t row) {
        ns_located point = ns_locate(pos.through_row(row), row, grid);
        raise_to(heights[point.y * grid.columns + point.x], ~ns_key_of_float(point.z));
    });
    device.for_each(pos.rows, [=] NS_DEVICE(int64_t row) {
        ns_located point = ns_locate(pos.through_row(row), row, grid);
        int64_t cell = point.y * grid.columns + point.x;
        if (heights[cell] == ~ns_key_of_float(point.z))
            raise_to(places[cell], ~uint64_t{point.place});
    });
    device.for_each(heights.size, [=] NS_DEVICE(int64_t cell) {
        if (!heights[cell]) return;
        memory.spots[cell] =
            ns_spot_at(static_cast<uint32_t>(~places[cell]), ns_float_of_key(~heights[cell]));
        memory.states[cell] = NS_KEPT;
        ns_raise_flag(&memory.tiles[ns_tile_of(grid, cell % grid.columns, cell / grid.columns)]);
    });
    device.release(heights);
    device.release(places);
}

// A kernel for each step, so that the simple ones do not take the registers of the others.
template <ns_terrain_step kStep> void launch_step(Device &device, ns_terrain_pass pass) {
    if constexpr (kStep == NS_FIND_WALLS) {
        device.for_each(ns_count_lines(&pass.cells), [=] NS_DEVICE(int64_t n) {
            ns_find_walls(&pass.cells, pass.memory.votes, n, pass.rules);
        });
    } else {
        device.for_each(pass.cells.columns * pass.cells.rows, [=] NS_DEVICE(int64_t cell) {
            int64_t x = cell % pass.cells.columns, y = cell / pass.cells.columns;
            if (ns_is_worked_on(pass.tiles, &pass.cells, x, y)) ns_terrain_turn(&pass, kStep, x, y);
        });
    }
}

void launch_terrain_pass(void *backend, const ns_terrain_pass *pass) {
#define NS_LAUNCHER(step) launch_step<step>,
    static constexpr void (*kLaunchers[])(Device &,
                                          ns_terrain_pass) = {NS_TERRAIN_STEPS(NS_LAUNCHER)};
    kLaunchers[pass->step](*static_cast<Device *>(backend), *pass);
}

} // namespace

void terrain(Device &device, ns_matrix given, ns_terrain_rules rules, ns_raster out) {
    Matrix pos = input_matrix(device, given);
    double lowest = 0;
    ns_terrain_layout layout = plan_terrain(device, pos, lowest);
    ns_window raster = layout.raster;
    Span<double> heights = device.result<double>(out.heights, raster.columns * raster.rows);
    Span<int64_t> corner = device.result<int64_t>(out.corner, 2);
    *out.columns = raster.columns;
    device.for_each(heights.size, [=] NS_DEVICE(int64_t i) {
        ns_store_float(&heights[i], NS_F64, 0, NAN);
        if (i < 2) corner[i] = i ? raster.y : raster.x;
    });

    int64_t all = layout.starts[layout.levels], coarse = ns_count_cells(&layout, 1);
    ns_terrain_memory memory{
        device.scratch<ns_spot>(all).data,
        device.scratch<ns_plane>(all - layout.starts[1]).data,
        device.zeros<uint8_t>(2 * all).data,
        device.scratch<ns_stretch>(NS_LINES_OF_A_CELL * coarse).data,
        device.zeros<uint64_t>(NS_KEY_GRIDS * coarse).data,
        device.zeros<uint8_t>(NS_TILE_FLAGS * ns_count_cells(&layout, NS_TILE_LEVEL)).data,
        heights.data};
    find_lowest_points(device, pos, layout.grid, memory);
    ns_run_terrain(&layout, memory, rules, lowest, launch_terrain_pass, &device);
}

} // namespace NS_NAMESPACE
