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

/* The inherited plane counts as a sample of this weight, which needs no correction. */
#define NS_INHERITED_WEIGHT 0.01

/* The point of bit k of ns_kept_around: where it is from the centre of (x, y), in cells, and how
 * far above `plane`. */
NS_INLINE ns_sample ns_miss_of(const ns_cells *cells, int64_t x, int64_t y, int k, ns_plane plane) {
    ns_sample p = ns_sample_at(cells, x, y, k % 3 - 1, k / 3 - 1);
    double size = ns_cell_size(cells), per_size = ns_power_of_two(-cells->level);
    double u = p.x - 0.5 * size, v = p.y - 0.5 * size;
    ns_sample miss = {u * per_size, v * per_size, p.z - ns_height_on(plane, u, v)};
    return miss;
}

/* A bell that has all but ended at the corners of the nine cells. */
NS_INLINE double ns_weight_of(ns_sample miss) {
    double near = 1 - 0.2 * (miss.x * miss.x + miss.y * miss.y);
    return (near * near) * (near * near);
}

/* `plane`, corrected by the kept points of the nine cells around (x, y). */
NS_INLINE ns_plane ns_corrected_plane(const ns_cells *cells, int64_t x, int64_t y, ns_plane plane) {
    uint32_t kept = ns_kept_around(cells, x, y);
    if (!kept) return plane;
    ns_plane_sums sums = {NS_INHERITED_WEIGHT, 0, 0, 0, 0, 0, 0, 0, 0};
    for (; kept; kept &= kept - 1) {
        ns_sample miss = ns_miss_of(cells, x, y, ns_lowest_bit(kept), plane);
        ns_add_sample(&sums, miss, ns_weight_of(miss));
    }
    /* The top levels inherit no slope worth holding on to. */
    ns_plane change = ns_fit_plane(&sums, cells->level < 5 ? 0.03 : 0.003);
    double per_size = ns_power_of_two(-cells->level);
    plane.z += change.z;
    plane.dx += change.dx * per_size;
    plane.dy += change.dy * per_size;
    return plane;
}

/* The same for the height alone, which is all that the finest level needs. */
NS_INLINE double ns_corrected_height(const ns_cells *cells, int64_t x, int64_t y, ns_plane plane) {
    double weights = NS_INHERITED_WEIGHT, sum = 0;
    for (uint32_t kept = ns_kept_around(cells, x, y); kept; kept &= kept - 1) {
        ns_sample miss = ns_miss_of(cells, x, y, ns_lowest_bit(kept), plane);
        weights += ns_weight_of(miss);
        sum += ns_weight_of(miss) * miss.z;
    }
    return plane.z + sum / weights;
}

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

#endif
