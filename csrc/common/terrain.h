/* The terrain model, after the simple morphological filter (Pingel, Clarke and McBride, 2013): its
 * passes and their order. A back end finds each cell's lowest point, and runs the passes. No turn
 * of a pass reads what another writes, so they may run in any order. */
#ifndef NS_COMMON_TERRAIN_H
#define NS_COMMON_TERRAIN_H

#include "common/terrain_filter.h"
#include "common/terrain_surface.h"

/* What a back end allocates. The arrays of bytes and keys start at 0. */
typedef struct {
    ns_spot *spots;    /* For the cells of all levels. */
    ns_plane *planes;  /* For those above level 0. */
    uint8_t *states;   /* Two for the cells of all levels. */
    ns_stretch *votes; /* NS_LINES_OF_A_CELL for each cell of level 1. */
    uint64_t *keys;    /* NS_KEY_GRIDS for each cell of level 1. */
    uint8_t *tiles;  /* NS_TILE_FLAGS grids. The back end sets the first where there is a point. */
    double *heights; /* The raster, which starts as NaN. */
} ns_terrain_memory;

enum { NS_KEY_GRIDS = 4, NS_TILE_FLAGS = 3 };

#define NS_TERRAIN_STEPS(X)                                                                        \
    X(NS_MARK_TILES)                                                                               \
    X(NS_DROP_PITS)                                                                                \
    X(NS_TAKE_LOWEST)                                                                              \
    X(NS_START_EROSION)                                                                            \
    X(NS_WIDEN)                                                                                    \
    X(NS_START_DILATION)                                                                           \
    X(NS_DROP_BUMPS)                                                                               \
    X(NS_FIND_WALLS)                                                                               \
    X(NS_DROP_HOLLOWS)                                                                             \
    X(NS_DROP_ROOFS)                                                                               \
    X(NS_RESTORE_YARDS)                                                                            \
    X(NS_DROP_OUTLIERS)                                                                            \
    X(NS_TAKE_MEANS)                                                                               \
    X(NS_FIT_PLANES)                                                                               \
    X(NS_INHERIT_PLANES)                                                                           \
    X(NS_CHOOSE_GROUND)                                                                            \
    X(NS_WRITE_RASTER)

#define NS_LISTED(step) step,
typedef enum { NS_TERRAIN_STEPS(NS_LISTED) } ns_terrain_step;
#undef NS_LISTED

/* A pass has a turn for each cell of `cells` that is worked on, or in NS_FIND_WALLS for each line.
 */
typedef struct {
    ns_terrain_step step;
    ns_cells cells, other; /* The second is the level above or below, where the step needs it. */
    ns_tiles tiles;
    ns_terrain_rules rules;
    ns_terrain_memory memory;
    ns_window raster; /* From the grid's corner. */
    uint8_t *noisy_tiles;
    int round;
    double lowest;
    bool has_trend; /* Openings then take heights above the planes, and spare open ground. */
    int64_t radius; /* In cells. */
    uint64_t *from, *to, *eroded, *eroded_twice;
} ns_terrain_pass;

/* Whether the point of a fine cell lies on the surface, or on the way that the surface would go on
 * from kept cells nearby. The second gives back the crests and edges that the filter took. */
NS_INLINE bool ns_is_ground(const ns_cells *fine, const ns_cells *coarse, int64_t x, int64_t y) {
    ns_sample p = ns_sample_at(fine, x & ~1, y & ~1, x & 1, y & 1);
    x >>= 1, y >>= 1;
    int64_t cell = y * coarse->columns + x;
    if (coarse->states[cell] == NS_KEPT && coarse->spots[cell].z == p.z) return true;
    if (fabs(p.z - ns_height_on(coarse->planes[cell], p.x - 1, p.y - 1)) <= NS_ROUGHNESS)
        return true;
    for (int j = -2; j <= 2; j += 2) {
        for (int i = -2; i <= 2; i += 2) {
            if (ns_state_at(coarse, x + i, y + j) != NS_KEPT) continue;
            ns_plane plane = coarse->planes[cell + j * coarse->columns + i];
            double miss = p.z - ns_height_on(plane, p.x - 1 - 2 * i, p.y - 1 - 2 * j);
            if (fabs(miss) <= NS_ROUGHNESS / 2) return true;
        }
    }
    return false;
}

NS_INLINE double ns_height_to_open(const ns_terrain_pass *pass, int64_t cell) {
    ns_spot spot = pass->cells.spots[cell];
    if (!pass->has_trend) return spot.z;
    return spot.z - ns_height_on(pass->cells.planes[cell], spot.x - 1.0, spot.y - 1.0);
}

NS_INLINE void ns_terrain_turn(const ns_terrain_pass *pass, ns_terrain_step step, int64_t x,
                               int64_t y) {
    const ns_cells *cells = &pass->cells, *other = &pass->other;
    int64_t cell = y * cells->columns + x;
    uint8_t *state = &cells->states[cell];
    bool is_kept = *state == NS_KEPT;
    switch (step) {
    case NS_MARK_TILES:
        for (int k = 0; k < 9; k++) {
            int64_t i = x + k % 3 - 1, j = y + k / 3 - 1;
            if (!ns_within(i, cells->columns) || !ns_within(j, cells->rows)) continue;
            pass->tiles.flags[cell] |= pass->memory.tiles[j * cells->columns + i];
        }
        break;
    case NS_DROP_PITS: {
        /* Later rounds look only at the tiles where the first found noise. */
        uint8_t *is_noisy =
            &pass->noisy_tiles[(y >> NS_TILE_LEVEL) * pass->tiles.columns + (x >> NS_TILE_LEVEL)];
        bool is_asked = is_kept && (pass->round == 0 || *is_noisy);
        cells->next_states[cell] = is_asked ? ns_judge_pit(cells, x, y) : *state;
        if (pass->round == 0 && cells->next_states[cell] == NS_NOISE) *is_noisy = 1;
        break;
    }
    case NS_DROP_OUTLIERS:
        cells->next_states[cell] = is_kept ? ns_judge_outlier(cells, x, y) : *state;
        break;
    case NS_TAKE_LOWEST:
    case NS_TAKE_MEANS: ns_merge_cells(cells, other, x, y, step == NS_TAKE_LOWEST); break;
    case NS_START_EROSION:
        pass->to[cell] = is_kept ? ~ns_key_of_real(ns_height_to_open(pass, cell)) : 0;
        break;
    case NS_WIDEN: pass->to[cell] = ns_widen_window(cells, pass->from, x, y, pass->radius); break;
    case NS_START_DILATION:
        /* A window that hangs over a lake or the cloud's edge could hold nothing but a tree. */
        pass->to[cell] = *state != NS_EMPTY && pass->eroded[cell] ? ~pass->eroded[cell] : 0;
        break;
    case NS_DROP_BUMPS:
        if (is_kept && (!pass->has_trend || ns_is_on_a_patch(cells, pass->memory.votes, cell))) {
            double fall =
                ns_real_of_key(~pass->eroded[cell]) - ns_real_of_key(~pass->eroded_twice[cell]);
            double radius = (double)pass->radius * ns_cell_size(cells);
            if (ns_stands_out(ns_height_to_open(pass, cell), ns_real_of_key(pass->from[cell]), fall,
                              radius, pass->rules.slope))
                *state = NS_OBJECT;
        }
        break;
    case NS_FIND_WALLS: break;
    case NS_DROP_HOLLOWS:
        if (is_kept) *state = ns_judge_hollow(cells, pass->memory.votes, cell);
        break;
    case NS_DROP_ROOFS:
        if (is_kept)
            *state = ns_judge_hollow(cells, pass->memory.votes, cell) == NS_NOISE
                         ? NS_NOISE
                         : ns_judge_roof(cells, pass->memory.votes, cell);
        break;
    case NS_RESTORE_YARDS:
        if (*state == NS_YARD) *state = NS_KEPT;
        break;
    case NS_FIT_PLANES:
        if (cells->columns * cells->rows == 1) {
            ns_plane level = {is_kept ? cells->spots[0].z : pass->lowest, 0, 0};
            cells->planes[0] = level;
        } else {
            ns_plane inherited = ns_inherited_plane(pass->tiles, other, x, y);
            cells->planes[cell] = ns_corrected_plane(cells, x, y, inherited);
        }
        break;
    case NS_INHERIT_PLANES:
        cells->planes[cell] = ns_inherited_plane(pass->tiles, other, x, y);
        break;
    case NS_CHOOSE_GROUND:
        if (*state != NS_EMPTY) *state = ns_is_ground(cells, other, x, y) ? NS_KEPT : NS_OBJECT;
        break;
    case NS_WRITE_RASTER: {
        int64_t column = x - pass->raster.x, row = y - pass->raster.y;
        if (!ns_within(column, pass->raster.columns) || !ns_within(row, pass->raster.rows)) break;
        ns_plane inherited = ns_inherited_plane(pass->tiles, other, x, y);
        pass->memory.heights[row * pass->raster.columns + column] =
            ns_corrected_plane(cells, x, y, inherited).z;
    }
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
    if (step != NS_DROP_PITS && step != NS_DROP_OUTLIERS) return;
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

/* Each round takes one more storey, as a roof shows as one when the higher roof beside it has gone.
 */
static inline void ns_run_walls(ns_terrain_job *job) {
    for (int round = 0; round < 4; round++) {
        ns_run_step(job, NS_FIND_WALLS, 1, 1);
        ns_run_step(job, round ? NS_DROP_ROOFS : NS_DROP_HOLLOWS, 1, 1);
    }
    ns_run_step(job, NS_RESTORE_YARDS, 1, 1);
}

/* Gives planes to the levels from 1, through the kept points of the level `first`. */
static inline void ns_run_surface(ns_terrain_job *job, int first, int finest) {
    for (int k = first + 1; k <= job->top; k++) ns_run_step(job, NS_TAKE_MEANS, k, k - 1);
    for (int k = job->top; k >= 1; k--)
        ns_run_step(job, k >= finest ? NS_FIT_PLANES : NS_INHERIT_PLANES, k, k + (k < job->top));
}

/* Level 0 of `memory` holds the lowest points, as NS_KEPT. `lowest` is the least of their heights.
 */
static inline void ns_run_terrain(const ns_terrain_layout *layout, ns_terrain_memory memory,
                                  ns_terrain_rules rules, double lowest, ns_pass_runner *run,
                                  void *backend) {
    ns_terrain_job job;
    memset(&job, 0, sizeof job);
    job.top = layout->levels - 1, job.run = run, job.backend = backend;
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
    job.pass.tiles = tiles, job.pass.rules = rules, job.pass.memory = memory,
    job.pass.lowest = lowest;
    job.pass.raster = layout->raster;
    job.pass.raster.x -= layout->grid.x, job.pass.raster.y -= layout->grid.y;
    ns_run_step(&job, NS_MARK_TILES, NS_TILE_LEVEL, NS_TILE_LEVEL);

    /* An opening would take scattered low noise for the ground, so that goes first. Each round
     * uncovers the surface a little more. */
    job.pass.noisy_tiles = memory.tiles + 2 * columns * rows;
    for (job.pass.round = 0; job.pass.round < 3; job.pass.round++)
        ns_run_step(&job, NS_DROP_PITS, 0, 0);
    /* The filter works on cells of 2 m, which are fewer, and more of which hold ground. */
    ns_run_step(&job, NS_TAKE_LOWEST, 1, 0);
    /* Small windows clear the trees from around the walls, and from above the noise in a forest. */
    ns_run_openings(&job, 1, 2);
    ns_run_step(&job, NS_DROP_OUTLIERS, 1, 1);
    ns_run_step(&job, NS_DROP_OUTLIERS, 1, 1);
    ns_run_walls(&job);
    job.pass.rules.wall_height = 0.75, job.pass.rules.max_width = INFINITY;
    ns_run_step(&job, NS_FIND_WALLS, 1, 1);
    ns_run_surface(&job, 1, 4);
    job.pass.has_trend = true;
    /* Large windows take dense canopies, and what is left of the buildings. */
    ns_run_openings(&job, 2, 8);
    ns_run_step(&job, NS_DROP_OUTLIERS, 1, 1);
    ns_run_step(&job, NS_DROP_OUTLIERS, 1, 1);

    ns_run_surface(&job, 1, 1);
    ns_run_step(&job, NS_CHOOSE_GROUND, 0, 1);
    ns_run_surface(&job, 0, 1);
    ns_run_step(&job, NS_WRITE_RASTER, 0, 1);
}

#endif
