/* The surface through the kept points. Means of them go up the levels, and planes come down: each
 * cell takes the planes of the level above, and corrects them by the points around it. So gaps of
 * any size are filled, and a slope goes on beyond its last point. */
#ifndef NS_COMMON_TERRAIN_SURFACE_H
#define NS_COMMON_TERRAIN_SURFACE_H

#include "common/terrain_grid.h"

/* Gives a cell the mean, or else the lowest, of the kept points in its four cells of `finer`. */
NS_INLINE void ns_merge_cells(const ns_cells *cells, const ns_cells *finer, int64_t x, int64_t y,
                              bool takes_lowest) {
    ns_sample sum = {0, 0, 0}, lowest = {0, 0, INFINITY};
    int count = 0;
    for (int k = 0; k < 4; k++) {
        if (ns_state_at(finer, 2 * x + k % 2, 2 * y + k / 2) != NS_KEPT) continue;
        ns_sample p = ns_sample_at(finer, 2 * x, 2 * y, k % 2, k / 2);
        sum.x += p.x, sum.y += p.y, sum.z += p.z, count++;
        if (p.z < lowest.z) lowest = p;
    }
    int64_t cell = y * cells->columns + x;
    cells->states[cell] = count ? NS_KEPT : NS_EMPTY;
    if (!count) return;
    ns_sample mean = {sum.x / count, sum.y / count, sum.z / count};
    ns_sample chosen = takes_lowest ? lowest : mean;
    ns_spot spot = {(float)chosen.x, (float)chosen.y, chosen.z};
    cells->spots[cell] = spot;
}

/* A flag for each cell of NS_TILE_LEVEL. */
typedef struct {
    uint8_t *flags;
    int64_t columns, rows;
} ns_tiles;

NS_INLINE bool ns_is_worked_on(ns_tiles tiles, const ns_cells *cells, int64_t x, int64_t y) {
    if (!ns_within(x, cells->columns) || !ns_within(y, cells->rows)) return false;
    int shift = NS_TILE_LEVEL - cells->level;
    return shift <= 0 || tiles.flags[(y >> shift) * tiles.columns + (x >> shift)];
}

/* The blend of the four nearest planes of `coarser`, for the finer cell (x, y). */
NS_INLINE ns_plane ns_inherited_plane(ns_tiles tiles, const ns_cells *coarser, int64_t x,
                                      int64_t y) {
    int64_t i = x & 1 ? 1 : -1, j = y & 1 ? 1 : -1;
    x >>= 1, y >>= 1;
    double size = ns_cell_size(coarser), u = 0.25 * size * (double)i, v = 0.25 * size * (double)j;
    ns_plane own = coarser->planes[y * coarser->columns + x], blend = {0, 0, 0};
    double own_height = ns_height_on(own, u, v);
    for (int k = 1; k < 4; k++) {
        int64_t di = k % 2 * i, dj = k / 2 * j;
        if (!ns_is_worked_on(tiles, coarser, x + di, y + dj)) continue;
        ns_plane other = coarser->planes[(y + dj) * coarser->columns + x + di];
        double weight = k == 3 ? 0.0625 : 0.1875;
        double height = ns_height_on(other, u - (double)di * size, v - (double)dj * size);
        blend.z += weight * (height - own_height);
        blend.dx += weight * (other.dx - own.dx);
        blend.dy += weight * (other.dy - own.dy);
    }
    ns_plane plane = {own_height + blend.z, own.dx + blend.dx, own.dy + blend.dy};
    return plane;
}

/* `plane`, corrected by the kept points of the nine cells around (x, y). */
NS_INLINE ns_plane ns_corrected_plane(const ns_cells *cells, int64_t x, int64_t y, ns_plane plane) {
    uint32_t kept = ns_kept_around(cells, x, y);
    if (!kept) return plane;
    double size = ns_cell_size(cells), per_size = 1 / size;
    /* The inherited plane counts as a light sample at the centre, which needs no correction. */
    ns_plane_sums sums = {0.01, 0, 0, 0, 0, 0, 0, 0, 0};
    for (; kept; kept &= kept - 1) {
        int k = ns_lowest_bit(kept);
        ns_sample p = ns_sample_at(cells, x, y, k % 3 - 1, k / 3 - 1);
        double u = p.x - 0.5 * size, v = p.y - 0.5 * size;
        ns_sample miss = {u * per_size, v * per_size, p.z - ns_height_on(plane, u, v)};
        double near = 1 - 0.2 * (miss.x * miss.x + miss.y * miss.y);
        ns_add_sample(&sums, miss, (near * near) * (near * near));
    }
    ns_plane change = ns_fit_plane(&sums, cells->level < 5 ? 0.03 : 0.003);
    plane.z += change.z;
    plane.dx += change.dx * per_size;
    plane.dy += change.dy * per_size;
    return plane;
}

#endif
