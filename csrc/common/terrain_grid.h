/* The grids that the terrain model works on. Level k has cells of 2^k metres. */
#ifndef NS_COMMON_TERRAIN_GRID_H
#define NS_COMMON_TERRAIN_GRID_H

#include "common/errors.h"
#include "common/number.h"

enum {
    NS_PLACE_BITS = 16, /* Of a point's x and y within its cell. */
    NS_TILE_LEVEL = 4,  /* Finer levels are worked on only in the tiles around points. */
    NS_ALIGNMENT = 64,  /* Overlapping clouds share their cells up to this size. */
    NS_RIM = 2,         /* The raster's cells beyond the points. */
    NS_MOST_CELLS = 1 << 26,
    NS_MOST_LEVELS = 27
};

#define NS_ROUGHNESS 0.3 /* What bare ground may stray from a plane, in metres. */
#define NS_STEEPEST 1.0  /* The slope beyond which a rise is a step, and no hillside. */

/* What is known of a cell's point. Those that are NS_KEPT may still be ground, and those in an
 * NS_YARD are set aside for a while. */
enum { NS_EMPTY, NS_KEPT, NS_OBJECT, NS_NOISE, NS_ROOF, NS_YARD };

/* A cell's point. x and y are in metres from the cell's corner, so that no result depends on where
 * the grid begins. */
typedef struct {
    float x, y;
    double z;
} ns_spot;

/* The height at a cell's centre, and the slopes along x and y. */
typedef struct {
    double z, dx, dy;
} ns_plane;

typedef struct {
    ns_spot *spots;
    uint8_t *states, *next_states; /* A pass that reads other cells' states writes the second. */
    ns_plane *planes;              /* Level 0 has none. */
    int64_t columns, rows;
    int level;
} ns_cells;

/* The cells of level 0, from an absolute corner. */
typedef struct {
    int64_t x, y, columns, rows;
} ns_window;

/* All levels lie end to end in each array, level k from starts[k]. */
typedef struct {
    ns_window grid, raster;
    int levels;
    int64_t starts[NS_MOST_LEVELS + 1];
} ns_terrain_layout;

NS_INLINE int64_t ns_fixed_point(double coordinate) {
    return (int64_t)floor(coordinate * (1 << NS_PLACE_BITS));
}

/* A point's cell in the grid, and its place in that cell, which decides between equal heights. */
typedef struct {
    int64_t x, y;
    uint32_t place;
    double z;
} ns_located;

NS_INLINE ns_located ns_locate(ns_matrix pos, int64_t row, ns_window grid) {
    int64_t one = 1 << NS_PLACE_BITS;
    int64_t x = ns_fixed_point(ns_load_float(pos.data, pos.type, 3 * row)) - grid.x * one;
    int64_t y = ns_fixed_point(ns_load_float(pos.data, pos.type, 3 * row + 1)) - grid.y * one;
    /* Adding 0 makes one height of 0 and -0. */
    ns_located point = {x >> NS_PLACE_BITS, y >> NS_PLACE_BITS,
                        (uint32_t)((y & (one - 1)) << NS_PLACE_BITS | (x & (one - 1))),
                        ns_load_float(pos.data, pos.type, 3 * row + 2) + 0.0};
    return point;
}

NS_INLINE int64_t ns_tile_of(ns_window grid, int64_t x, int64_t y) {
    return (y >> NS_TILE_LEVEL) * (grid.columns >> NS_TILE_LEVEL) + (x >> NS_TILE_LEVEL);
}

NS_INLINE ns_spot ns_spot_at(uint32_t place, double z) {
    uint32_t one = 1 << NS_PLACE_BITS;
    ns_spot spot = {(float)(place & (one - 1)) / (float)one,
                    (float)(place >> NS_PLACE_BITS) / (float)one, z};
    return spot;
}

NS_INLINE double ns_cell_size(const ns_cells *cells) { return 1 << cells->level; }

NS_INLINE uint8_t ns_state_at(const ns_cells *cells, int64_t x, int64_t y) {
    bool inside = ns_within(x, cells->columns) && ns_within(y, cells->rows);
    return inside ? cells->states[y * cells->columns + x] : (uint8_t)NS_EMPTY;
}

/* Bit 3 (j + 1) + i + 1 says whether the cell (x + i, y + j) is kept. A loop over the set bits has
 * one branch that cannot be foreseen, where a test of each cell has nine. */
NS_INLINE uint32_t ns_kept_around(const ns_cells *cells, int64_t x, int64_t y) {
    uint32_t bits = 0;
    if (x > 0 && y > 0 && x + 1 < cells->columns && y + 1 < cells->rows) {
        const uint8_t *centre = cells->states + y * cells->columns + x;
        for (int k = 0; k < 9; k++)
            bits |= (uint32_t)(centre[(k / 3 - 1) * cells->columns + k % 3 - 1] == NS_KEPT) << k;
    } else {
        for (int k = 0; k < 9; k++)
            bits |= (uint32_t)(ns_state_at(cells, x + k % 3 - 1, y + k / 3 - 1) == NS_KEPT) << k;
    }
    return bits;
}

/* A height and where it is, from some origin. */
typedef struct {
    double x, y, z;
} ns_sample;

/* The point of the cell (x + i, y + j), from the corner of the cell (x, y). */
NS_INLINE ns_sample ns_sample_at(const ns_cells *cells, int64_t x, int64_t y, int64_t i,
                                 int64_t j) {
    ns_spot spot = cells->spots[(y + j) * cells->columns + x + i];
    double size = ns_cell_size(cells);
    ns_sample sample = {(double)i * size + spot.x, (double)j * size + spot.y, spot.z};
    return sample;
}

NS_INLINE double ns_height_on(ns_plane plane, double x, double y) {
    return plane.z + plane.dx * x + plane.dy * y;
}

/* The weighted sums that a plane is fitted from. */
typedef struct {
    double w, x, y, z, xx, xy, yy, xz, yz;
} ns_plane_sums;

NS_INLINE void ns_add_sample(ns_plane_sums *sums, ns_sample p, double weight) {
    double x = weight * p.x, y = weight * p.y;
    sums->w += weight;
    sums->x += x;
    sums->y += y;
    sums->z += weight * p.z;
    sums->xx += x * p.x;
    sums->xy += x * p.y;
    sums->yy += y * p.y;
    sums->xz += x * p.z;
    sums->yz += y * p.z;
}

/* By least squares. `stiffness` holds the slopes at 0 where the samples leave them open. */
NS_INLINE ns_plane ns_fit_plane(const ns_plane_sums *s, double stiffness) {
    double share = 1 / s->w, x = s->x * share, y = s->y * share;
    double xx = s->xx - x * s->x + stiffness, yy = s->yy - y * s->y + stiffness;
    double xy = s->xy - x * s->y, xz = s->xz - x * s->z, yz = s->yz - y * s->z;
    double inverse = 1 / (xx * yy - xy * xy);
    double dx = (xz * yy - yz * xy) * inverse, dy = (yz * xx - xz * xy) * inverse;
    ns_plane plane = {s->z * share - dx * x - dy * y, dx, dy};
    return plane;
}

static inline int64_t ns_cells_across(int64_t metres, int level) {
    return ns_ceil_div(metres, (int64_t)1 << level);
}

static inline int64_t ns_count_cells(const ns_terrain_layout *layout, int level) {
    return layout->starts[level + 1] - layout->starts[level];
}

/* `low` and `high` bound the points on each of the three axes. */
static inline ns_status ns_plan_terrain(ns_context *context, const double *low, const double *high,
                                        ns_terrain_layout *layout) {
    for (int axis = 0; axis < 3; axis++) {
        double farthest = -low[axis] > high[axis] ? low[axis] : high[axis];
        if (fabs(farthest) <= 1e12) continue;
        return NS_FAIL(context, NS_BAD_VALUE, "pos holds %g, but a terrain ends at 1e12", farthest);
    }
    int64_t first[2], count[2], grid_first[2], grid_count[2];
    for (int axis = 0; axis < 2; axis++) {
        first[axis] = (int64_t)floor(low[axis]) - NS_RIM;
        int64_t end = (int64_t)floor(high[axis]) + NS_RIM + 1;
        count[axis] = end - first[axis];
        grid_first[axis] = first[axis] & -NS_ALIGNMENT;
        grid_count[axis] = ns_ceil_div(end - grid_first[axis], NS_ALIGNMENT) * NS_ALIGNMENT;
    }
    if (ns_max(count[0], NS_ALIGNMENT) > NS_MOST_CELLS / ns_max(count[1], NS_ALIGNMENT)) {
        return NS_FAIL(context, NS_BAD_VALUE,
                       "pos spans %" PRId64 " by %" PRId64
                       " cells, which is too many for one raster; GroundElevation takes any extent",
                       count[0], count[1]);
    }
    ns_window raster = {first[0], first[1], count[0], count[1]};
    ns_window grid = {grid_first[0], grid_first[1], grid_count[0], grid_count[1]};
    layout->raster = raster;
    layout->grid = grid;
    layout->starts[0] = 0;
    layout->levels = 0;
    for (int64_t cells = 0; cells != 1; layout->levels++) {
        int level = layout->levels;
        cells = ns_cells_across(grid.columns, level) * ns_cells_across(grid.rows, level);
        layout->starts[level + 1] = layout->starts[level] + cells;
    }
    return NS_OK;
}

#endif
