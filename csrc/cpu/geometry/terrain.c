/* The terrain model. Threads share out the tiles of each pass. */
#include "common/terrain.h"

#include "cpu/kernels.h"
#include "cpu/primitives/bounding_box.h"

typedef struct {
    ns_matrix pos;
    ns_window grid;
    ns_terrain_memory memory;
} lowest_job;

/* Each thread reads all points, and takes those in its own rows of tiles. */
NS_TASK(find_lowest, lowest_job) {
    ns_window grid = job->grid;
    ns_terrain_memory memory = job->memory;
    for (int64_t row = 0; row < job->pos.rows; row++) {
        ns_located point = ns_locate(job->pos, row, grid);
        int64_t tile_row = point.y >> NS_TILE_LEVEL, cell = point.y * grid.columns + point.x;
        if (tile_row < begin || tile_row >= end) continue;
        ns_spot spot = ns_spot_at(point.place, point.z), *held = &memory.spots[cell];
        if (memory.states[cell] == NS_EMPTY) {
            memory.states[cell] = NS_KEPT;
            memory.tiles[ns_tile_of(grid, point.x, point.y)] = 1;
        } else if (spot.z != held->z   ? spot.z > held->z
                   : spot.y != held->y ? spot.y > held->y
                                       : spot.x > held->x) {
            continue;
        }
        *held = spot;
    }
}

/* A tile's side in the cells of a level. Above the tiles' level, each cell counts as one. */
NS_INLINE int64_t tile_side(const ns_cells *cells) {
    return (int64_t)1 << ns_max(NS_TILE_LEVEL - cells->level, 0);
}

NS_INLINE void visit_tile(const ns_terrain_pass *pass, ns_terrain_step step, int64_t x, int64_t y) {
    int64_t side = tile_side(&pass->cells);
    for (int64_t j = y; j < y + side; j++) {
        for (int64_t i = x; i < x + side; i++) ns_terrain_turn(pass, step, i, j);
    }
}

NS_TASK(visit_tiles, const ns_terrain_pass) {
    /* A copy, which the compiler knows that no store to a grid can change. */
    ns_terrain_pass pass = *job;
    int64_t side = tile_side(&pass.cells), across = pass.cells.columns / side;
    for (int64_t tile = begin; tile < end; tile++) {
        int64_t x = tile % across * side, y = tile / across * side;
        if (!ns_is_worked_on(pass.tiles, &pass.cells, x, y)) continue;
        /* One loop for each kind of step keeps the switch out of the inner loop. */
        switch (pass.step) {
#define VISIT(step)                                                                                \
    case step: visit_tile(&pass, step, x, y); break;
            NS_TERRAIN_STEPS(VISIT)
#undef VISIT
        }
    }
}

NS_TASK(walk_lines, const ns_terrain_pass) {
    ns_cells cells = job->cells;
    for (int64_t n = begin; n < end; n++) ns_find_walls(&cells, job->memory.votes, n, job->rules);
}

static void run_pass(void *context, const ns_terrain_pass *pass) {
    int64_t count = pass->cells.columns * pass->cells.rows, side = tile_side(&pass->cells);
    if (pass->step == NS_FIND_WALLS) {
        ns_share_groups(context, count, ns_count_lines(&pass->cells), walk_lines, (void *)pass);
    } else {
        ns_share_groups(context, count, count / (side * side), visit_tiles, (void *)pass);
    }
}

static ns_status allocate(ns_context *context, const ns_terrain_layout *layout,
                          ns_terrain_memory *memory) {
    int64_t all = layout->starts[layout->levels], coarse = ns_count_cells(layout, 1);
    int64_t tiles = ns_count_cells(layout, NS_TILE_LEVEL);
    NS_SCRATCH(context, memory->spots, all);
    NS_SCRATCH(context, memory->planes, all - layout->starts[1]);
    NS_SCRATCH(context, memory->states, 2 * all);
    NS_SCRATCH(context, memory->votes, NS_LINES_OF_A_CELL * coarse);
    NS_SCRATCH(context, memory->keys, NS_KEY_GRIDS * coarse);
    NS_SCRATCH(context, memory->tiles, NS_TILE_FLAGS * tiles);
    memset(memory->states, 0, (size_t)(2 * all));
    memset(memory->keys, 0, (size_t)(NS_KEY_GRIDS * coarse) * sizeof *memory->keys);
    memset(memory->tiles, 0, (size_t)(NS_TILE_FLAGS * tiles));
    return NS_OK;
}

ns_status ns_cpu_terrain(ns_context *context, ns_matrix pos, ns_terrain_rules rules,
                         ns_raster out) {
    ns_number *box;
    NS_TRY(ns_find_boxes(context, pos, pos.rows, &box));
    double low[3] = {box[0].floating, box[1].floating, box[2].floating};
    double high[3] = {box[3].floating, box[4].floating, box[5].floating};
    ns_terrain_layout layout;
    NS_TRY(ns_plan_terrain(context, low, high, &layout));

    lowest_job job = {.pos = pos, .grid = layout.grid};
    int64_t *corner, count = layout.raster.columns * layout.raster.rows;
    NS_TRY(allocate(context, &layout, &job.memory));
    NS_RESULT(context, job.memory.heights, out.heights, count);
    NS_RESULT(context, corner, out.corner, 2);
    for (int64_t i = 0; i < count; i++) ns_store_float(job.memory.heights, NS_F64, i, NAN);
    corner[0] = layout.raster.x;
    corner[1] = layout.raster.y;
    *out.columns = layout.raster.columns;

    ns_split(context, ns_threads(context, pos.rows), layout.grid.rows >> NS_TILE_LEVEL, find_lowest,
             &job);
    ns_run_terrain(&layout, job.memory, rules, low[2] + 0.0, run_pass, context);
    return NS_OK;
}
