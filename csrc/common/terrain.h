/* The terrain model, after the simple morphological filter (Pingel, Clarke and McBride, 2013): its
 * passes and their order. A back end finds each cell's lowest point, and runs the passes. No turn
 * of a pass reads what another writes, so they may run in any order. */
#ifndef NS_COMMON_TERRAIN_H
#define NS_COMMON_TERRAIN_H

#include "common/terrain_outliers.h"
#include "common/terrain_surface.h"
#include "common/terrain_walls.h"

/* What a back end allocates. States, keys and tiles start at 0. */
typedef struct {
    ns_spot *spots;    /* For the cells of all levels. */
    ns_plane *planes;  /* For those above level 0. */
    uint8_t *states;   /* Two for the cells of all levels. */
    ns_stretch *votes; /* NS_LINES_OF_A_CELL for each cell of level 1. */
    uint64_t *keys;    /* NS_KEY_GRIDS for each cell of level 1. */
    uint8_t *tiles;  /* NS_TILE_FLAGS grids. The back end sets the first where there is a point. */
    double *heights; /* The raster, which starts as NaN. */
} ns_terrain_memory;

enum { NS_KEY_GRIDS = 4, NS_TILE_FLAGS = 3, NS_TREND_LEVEL = 4 };

#define NS_TERRAIN_STEPS(X)                                                                        \
    X(NS_MARK_TILES)                                                                               \
    X(NS_DROP_PITS)                                                                                \
    X(NS_TAKE_LOWEST)                                                                              \
    X(NS_START_EROSION)                                                                            \
    X(NS_WIDEN)                                                                                    \
    X(NS_START_DILATION)                                                                           \
    X(NS_DROP_BUMPS)                                                                               \
    X(NS_FIND_WALLS)                                                                               \
    X(NS_DROP_ROOFS)                                                                               \
    X(NS_DROP_REMNANTS)                                                                            \
    X(NS_RESTORE_YARDS)                                                                            \
    X(NS_DROP_OUTLIERS)                                                                            \
    X(NS_TAKE_MEANS)                                                                               \
    X(NS_FIT_PLANES)                                                                               \
    X(NS_CHOOSE_GROUND)                                                                            \
    X(NS_WRITE_RASTER)

#define NS_LISTED(step) step,
typedef enum { NS_TERRAIN_STEPS(NS_LISTED) } ns_terrain_step;
#undef NS_LISTED

/* A pass has a turn for each cell that is worked on, or in NS_FIND_WALLS for each line. */
typedef struct {
    ns_terrain_step step;
    ns_cells cells, other; /* The second is the level above or below, where the step needs it. */
    int repeat;            /* Which round this is, of a step that has several. */
    ns_terrain_rules rules;
    ns_terrain_memory memory;
    ns_tiles tiles;
    uint8_t *noisy_tiles;
    ns_window raster; /* From the grid's corner. */
    double lowest;    /* Of all points. It is the ground if the filter keeps none. */

    /* For the openings. With a trend, they take heights above the planes, and only patches. */
    bool has_trend;
    int64_t radius; /* In cells. */
    uint64_t *from, *to, *eroded, *eroded_twice;
} ns_terrain_pass;

NS_INLINE void ns_mark_tile(const ns_terrain_pass *pass, int64_t x, int64_t y) {
    ns_tiles tiles = pass->tiles;
    uint8_t is_near_points = 0;
    for (int64_t j = ns_max(y - 1, 0); j < ns_min(y + 2, tiles.rows); j++) {
        for (int64_t i = ns_max(x - 1, 0); i < ns_min(x + 2, tiles.columns); i++) {
            is_near_points |= pass->memory.tiles[j * tiles.columns + i];
        }
    }
    tiles.flags[y * tiles.columns + x] = is_near_points;
}

/* Later rounds look only at the tiles where the first found noise. */
NS_INLINE uint8_t ns_after_pits(const ns_terrain_pass *pass, int64_t x, int64_t y) {
    int64_t tile = (y >> NS_TILE_LEVEL) * pass->tiles.columns + (x >> NS_TILE_LEVEL);
    if (pass->repeat > 0 && !pass->noisy_tiles[tile]) return NS_KEPT;
    uint8_t state = ns_judge_pit(&pass->cells, x, y);
    if (pass->repeat == 0 && state == NS_NOISE) ns_raise_flag(&pass->noisy_tiles[tile]);
    return state;
}

/* Heights are held as keys whose maximum is wanted, and where 0 stands for none. An erosion
 * spreads the complements of the keys, and a dilation the keys themselves.
 *
 * If `keys` holds maxima over windows of the radius `step`, this is that over twice the radius. For
 * the step 0 it is that over the radius 1. */
NS_INLINE uint64_t ns_widen_window(const ns_cells *cells, const uint64_t *keys, int64_t x,
                                   int64_t y, int64_t step) {
    int64_t reach = ns_max(step, 1);
    int64_t xs[3] = {ns_max(x - reach, 0), ns_min(x + reach, cells->columns - 1), x};
    int64_t ys[3] = {ns_max(y - reach, 0), ns_min(y + reach, cells->rows - 1), y};
    uint64_t most = 0;
    for (int j = 0; j < 3; j++) {
        for (int i = 0; i < 3; i++) {
            if (step && (i == 2 || j == 2)) continue;
            uint64_t key = keys[ys[j] * cells->columns + xs[i]];
            most = key > most ? key : most;
        }
    }
    return most;
}

NS_INLINE double ns_height_to_open(const ns_terrain_pass *pass, int64_t cell) {
    ns_spot spot = pass->cells.spots[cell];
    if (!pass->has_trend) return spot.z;
    return spot.z - ns_height_on(pass->cells.planes[cell], spot.x - 1.0, spot.y - 1.0);
}

/* An opening also cuts into hilltops, and into slopes at the cloud's edge. But there the ground
 * goes on falling as the window doubles, which it does not around a tree. So that fall is allowed.
 */
NS_INLINE bool ns_is_bump(const ns_terrain_pass *pass, int64_t cell) {
    if (pass->has_trend && !ns_is_on_a_patch(&pass->cells, pass->memory.votes, cell)) return false;
    double rise = ns_height_to_open(pass, cell) - ns_float_of_key(pass->from[cell]);
    double fall = ns_float_of_key(~pass->eroded[cell]) - ns_float_of_key(~pass->eroded_twice[cell]);
    double radius = (double)pass->radius * ns_cell_size(&pass->cells);
    return rise > NS_ROUGHNESS + pass->rules.slope * radius + fall;
}

/* The first round only takes the hollows, whose walls would mislead the others. */
NS_INLINE uint8_t ns_after_walls(const ns_terrain_pass *pass, int64_t cell) {
    uint8_t state = ns_judge_hollow(&pass->cells, pass->memory.votes, cell);
    if (pass->repeat == 0 || state == NS_NOISE) return state;
    return ns_judge_roof(&pass->cells, pass->memory.votes, cell);
}

NS_INLINE ns_plane ns_plane_of(const ns_terrain_pass *pass, int64_t x, int64_t y) {
    const ns_cells *cells = &pass->cells;
    if (cells->columns * cells->rows == 1) {
        ns_plane level = {cells->states[0] == NS_KEPT ? cells->spots[0].z : pass->lowest, 0, 0};
        return level;
    }
    ns_plane inherited = ns_inherited_plane(pass->tiles, &pass->other, x, y);
    /* A trend is only corrected by cells so large that no tree shows in it. */
    if (pass->has_trend && cells->level < NS_TREND_LEVEL) return inherited;
    return ns_corrected_plane(cells, x, y, inherited);
}

NS_INLINE void ns_write_height(const ns_terrain_pass *pass, int64_t x, int64_t y) {
    ns_window raster = pass->raster;
    if (!ns_within(x - raster.x, raster.columns) || !ns_within(y - raster.y, raster.rows)) return;
    ns_plane inherited = ns_inherited_plane(pass->tiles, &pass->other, x, y);
    pass->memory.heights[(y - raster.y) * raster.columns + x - raster.x] =
        ns_corrected_height(&pass->cells, x, y, inherited);
}

NS_INLINE void ns_terrain_turn(const ns_terrain_pass *pass, ns_terrain_step step, int64_t x,
                               int64_t y) {
    const ns_cells *cells = &pass->cells, *other = &pass->other;
    int64_t cell = y * cells->columns + x;
    uint8_t *state = &cells->states[cell], *next = &cells->next_states[cell];
    bool is_kept = *state == NS_KEPT;
    switch (step) {
    case NS_MARK_TILES: ns_mark_tile(pass, x, y); break;
    case NS_DROP_PITS: *next = is_kept ? ns_after_pits(pass, x, y) : *state; break;
    case NS_DROP_OUTLIERS: *next = is_kept ? ns_judge_outlier(cells, x, y) : *state; break;
    case NS_DROP_REMNANTS: *next = is_kept ? ns_judge_remnant(cells, x, y) : *state; break;
    case NS_TAKE_LOWEST:
    case NS_TAKE_MEANS: ns_merge_cells(cells, other, x, y, step == NS_TAKE_LOWEST); break;
    case NS_START_EROSION:
        pass->to[cell] = is_kept ? ~ns_key_of_float(ns_height_to_open(pass, cell)) : 0;
        break;
    case NS_WIDEN: pass->to[cell] = ns_widen_window(cells, pass->from, x, y, pass->radius); break;
    case NS_START_DILATION:
        /* A window that hangs over a lake or the cloud's edge could hold nothing but a tree. */
        pass->to[cell] = *state != NS_EMPTY && pass->eroded[cell] ? ~pass->eroded[cell] : 0;
        break;
    case NS_DROP_BUMPS:
        if (is_kept && ns_is_bump(pass, cell)) *state = NS_OBJECT;
        break;
    case NS_FIND_WALLS: break; /* Its turns are ns_find_walls. */
    case NS_DROP_ROOFS:
        if (is_kept) *state = ns_after_walls(pass, cell);
        break;
    case NS_RESTORE_YARDS:
        if (*state == NS_YARD) *state = NS_KEPT;
        break;
    case NS_FIT_PLANES: cells->planes[cell] = ns_plane_of(pass, x, y); break;
    case NS_CHOOSE_GROUND:
        if (*state != NS_EMPTY) *state = ns_is_ground(cells, other, x, y) ? NS_KEPT : NS_OBJECT;
        break;
    case NS_WRITE_RASTER: ns_write_height(pass, x, y); break;
    }
}

/* ---- The order of the passes, on the host ---- */

typedef void ns_pass_runner(void *backend, const ns_terrain_pass *);

typedef struct {
    ns_terrain_pass pass;
    ns_cells levels[NS_MOST_LEVELS];
    int top;
    ns_pass_runner *run;
    void *backend;
} ns_terrain_job;

static inline void ns_run_step(ns_terrain_job *job, ns_terrain_step step, int level, int other) {
    ns_cells *cells = &job->levels[level];
    job->pass.step = step;
    job->pass.cells = *cells;
    job->pass.other = job->levels[other];
    job->run(job->backend, &job->pass);
    if (step != NS_DROP_PITS && step != NS_DROP_OUTLIERS && step != NS_DROP_REMNANTS) return;
    cells->states = job->pass.cells.next_states;
    cells->next_states = job->pass.cells.states;
}

static inline void ns_run_widening(ns_terrain_job *job, uint64_t *from, uint64_t *to,
                                   int64_t step) {
    job->pass.from = from;
    job->pass.to = to;
    job->pass.radius = step;
    ns_run_step(job, NS_WIDEN, 1, 1);
}

/* Openings of level 1, whose radii double from `least` cells to `most`. */
static inline void ns_run_openings(ns_terrain_job *job, int64_t least, int64_t most) {
    ns_terrain_pass *pass = &job->pass;
    int64_t count = job->levels[1].columns * job->levels[1].rows;
    uint64_t *erosions[2] = {pass->memory.keys, pass->memory.keys + count};
    uint64_t *dilations[2] = {pass->memory.keys + 2 * count, pass->memory.keys + 3 * count};
    pass->to = erosions[0];
    ns_run_step(job, NS_START_EROSION, 1, 1);
    for (int64_t radius = 0, e = 0; radius <= most; radius = ns_max(2 * radius, 1), e ^= 1) {
        pass->eroded = erosions[e];
        pass->eroded_twice = erosions[e ^ 1];
        ns_run_widening(job, pass->eroded, pass->eroded_twice, radius);
        if (radius < least) continue;
        pass->to = dilations[0];
        ns_run_step(job, NS_START_DILATION, 1, 1);
        for (int64_t step = 0, d = 0; step < radius; step = ns_max(2 * step, 1), d ^= 1) {
            ns_run_widening(job, dilations[d], dilations[d ^ 1], step);
        }
        pass->from = pass->to;
        pass->radius = radius;
        ns_run_step(job, NS_DROP_BUMPS, 1, 1);
    }
}

/* Gives planes to the levels from 1, through the kept points of the level `first`. */
static inline void ns_run_surface(ns_terrain_job *job, int first) {
    for (int k = first + 1; k <= job->top; k++) ns_run_step(job, NS_TAKE_MEANS, k, k - 1);
    for (int k = job->top; k >= 1; k--) ns_run_step(job, NS_FIT_PLANES, k, k + (k < job->top));
}

/* Leaves the ground as the kept cells of level 1. Cells of 2 m are fewer than those of 1 m, and
 * more of them hold ground. */
static inline void ns_run_filter(ns_terrain_job *job) {
    ns_terrain_pass *pass = &job->pass;
    /* An opening would take scattered low noise for the ground, so that goes first. Each round
     * uncovers the surface a little more. */
    for (pass->repeat = 0; pass->repeat < 3; pass->repeat++) ns_run_step(job, NS_DROP_PITS, 0, 0);
    ns_run_step(job, NS_TAKE_LOWEST, 1, 0);

    /* Small windows clear the trees from around the walls, and from above the noise in a forest. */
    ns_run_openings(job, 1, 2);
    for (int round = 0; round < 2; round++) ns_run_step(job, NS_DROP_OUTLIERS, 1, 1);

    /* No slope tells a wide, low building from a hill, but its walls do. A roof shows as one when
     * the higher roof beside it has gone, so there are several rounds. */
    for (pass->repeat = 0; pass->repeat < 4; pass->repeat++) {
        ns_run_step(job, NS_FIND_WALLS, 1, 1);
        ns_run_step(job, NS_DROP_ROOFS, 1, 1);
    }
    ns_run_step(job, NS_RESTORE_YARDS, 1, 1);
    for (int round = 0; round < 2; round++) ns_run_step(job, NS_DROP_REMNANTS, 1, 1);

    /* Large windows take dense canopies, and what is left of the buildings. They would also take
     * small hills, so they keep to the patches that low steps bound. And a level window sees little
     * on a hillside, so the trend is subtracted. */
    pass->rules.wall_height = 0.75;
    pass->rules.max_width = INFINITY;
    ns_run_step(job, NS_FIND_WALLS, 1, 1);
    pass->has_trend = true;
    ns_run_surface(job, 1);
    ns_run_openings(job, 2, 8);
    pass->has_trend = false;
    for (int round = 0; round < 2; round++) ns_run_step(job, NS_DROP_OUTLIERS, 1, 1);
}

/* Level 0 of `memory` holds the lowest points as NS_KEPT, and `lowest` is their least height. */
static inline void ns_run_terrain(const ns_terrain_layout *layout, ns_terrain_memory memory,
                                  ns_terrain_rules rules, double lowest, ns_pass_runner *run,
                                  void *backend) {
    ns_terrain_job job;
    memset(&job, 0, sizeof job);
    job.top = layout->levels - 1;
    job.run = run;
    job.backend = backend;
    for (int k = 0; k <= job.top; k++) {
        int64_t start = layout->starts[k];
        ns_cells cells = {memory.spots + start,
                          memory.states + start,
                          memory.states + layout->starts[layout->levels] + start,
                          k ? memory.planes + (start - layout->starts[1]) : NULL,
                          ns_cells_across(layout->grid.columns, k),
                          ns_cells_across(layout->grid.rows, k),
                          k};
        job.levels[k] = cells;
    }
    int64_t columns = job.levels[NS_TILE_LEVEL].columns, rows = job.levels[NS_TILE_LEVEL].rows;
    ns_tiles tiles = {memory.tiles + columns * rows, columns, rows};
    ns_window raster = {layout->raster.x - layout->grid.x, layout->raster.y - layout->grid.y,
                        layout->raster.columns, layout->raster.rows};
    job.pass.rules = rules;
    job.pass.memory = memory;
    job.pass.tiles = tiles;
    job.pass.noisy_tiles = tiles.flags + columns * rows;
    job.pass.raster = raster;
    job.pass.lowest = lowest;

    ns_run_step(&job, NS_MARK_TILES, NS_TILE_LEVEL, NS_TILE_LEVEL);
    ns_run_filter(&job);
    /* The filter errs towards taking too much. Whatever lies on its surface is ground after all. */
    ns_run_surface(&job, 1);
    ns_run_step(&job, NS_CHOOSE_GROUND, 0, 1);
    ns_run_surface(&job, 0);
    ns_run_step(&job, NS_WRITE_RASTER, 0, 1);
}

#endif
