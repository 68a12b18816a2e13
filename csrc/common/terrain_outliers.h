/* Which points are too far off the plane of their neighbours to be ground. Lengths are in metres.
 */
#ifndef NS_COMMON_TERRAIN_OUTLIERS_H
#define NS_COMMON_TERRAIN_OUTLIERS_H

#include "common/terrain_grid.h"

enum { NS_MOST_NEIGHBORS = 24, NS_FEWEST_NEIGHBORS = 6, NS_LAST_RING = 12 };

/* The kept points around a cell's own, and as seen from it, ring by ring. */
typedef struct {
    int count, rings;
    int16_t is[NS_MOST_NEIGHBORS + 1], js[NS_MOST_NEIGHBORS + 1]; /* Steps from the cell. */
#ifndef __CUDA_ARCH__
    /* A GPU would keep these in global memory, so it reads the grid again. */
    ns_sample points[NS_MOST_NEIGHBORS];
#endif
} ns_surroundings;

NS_INLINE ns_sample ns_seen_from(ns_sample own, ns_sample p) {
    ns_sample seen = {p.x - own.x, p.y - own.y, p.z - own.z};
    return seen;
}

NS_INLINE ns_sample ns_read_neighbor(const ns_cells *cells, int64_t x, int64_t y,
                                     const ns_surroundings *around, int k) {
    return ns_seen_from(ns_sample_at(cells, x, y, 0, 0),
                        ns_sample_at(cells, x, y, around->is[k], around->js[k]));
}

NS_INLINE ns_sample ns_neighbor(const ns_cells *cells, int64_t x, int64_t y,
                                const ns_surroundings *around, int k) {
#ifdef __CUDA_ARCH__
    return ns_read_neighbor(cells, x, y, around, k);
#else
    (void)cells, (void)x, (void)y;
    return around->points[k];
#endif
}

/* Adds rings until there are `wanted` points. */
NS_INLINE void ns_gather_rings(const ns_cells *cells, int64_t x, int64_t y, int wanted,
                               ns_surroundings *around) {
    int count = around->count, ring = around->rings;
    while (count < wanted && ring < NS_LAST_RING) {
        ring++;
        /* A cell of each side in turn, so that a ring that is cut short is still all round. */
        for (int along = -ring; along < ring; along++) {
            for (int side = 0, i = along, j = -ring; side < 4; side++) {
                /* Without a branch, which could not be foreseen. */
                around->is[count] = (int16_t)i, around->js[count] = (int16_t)j;
                count +=
                    (ns_state_at(cells, x + i, y + j) == NS_KEPT) & (count < NS_MOST_NEIGHBORS);
                int turned = -j;
                j = i, i = turned;
            }
        }
    }
#ifndef __CUDA_ARCH__
    for (int k = around->count; k < count; k++) {
        around->points[k] = ns_read_neighbor(cells, x, y, around, k);
    }
#endif
    around->count = count;
    around->rings = ring;
}

/* The one of median height among the nearest few. */
NS_INLINE ns_sample ns_middle_point(const ns_cells *cells, int64_t x, int64_t y,
                                    const ns_surroundings *around) {
    int count = (int)ns_min(around->count, 9), middle = 0, most = -1;
    for (int i = 0; i < count; i++) {
        int lower = 0;
        for (int j = 0; j < count; j++)
            lower += ns_neighbor(cells, x, y, around, j).z < ns_neighbor(cells, x, y, around, i).z;
        if (lower <= count / 2 && lower > most) middle = i, most = lower;
    }
    return ns_neighbor(cells, x, y, around, middle);
}

/* The plane that most of the points lie on. `spread` gets their mean distance from it, or infinity
 * if there is no such plane. */
NS_INLINE ns_plane ns_common_plane(const ns_cells *cells, int64_t x, int64_t y,
                                   const ns_surroundings *around, double *spread) {
    ns_sample middle = ns_middle_point(cells, x, y, around);
    ns_plane plane = {middle.z, 0, 0};
    double tolerance = 0;
    for (int round = 0; round < 3; round++) {
        ns_plane_sums sums = {0, 0, 0, 0, 0, 0, 0, 0, 0};
        uint32_t members = 0;
        for (int i = 0; i < around->count; i++) {
            ns_sample p = ns_neighbor(cells, x, y, around, i);
            /* The first round knows no slope yet, and allows any that ground may have. */
            double u = fabs(p.x - middle.x), v = fabs(p.y - middle.y), apart = u > v ? u : v;
            double allowed = round ? tolerance : NS_ROUGHNESS + NS_STEEPEST * apart;
            members |= (uint32_t)(fabs(p.z - ns_height_on(plane, p.x, p.y)) <= allowed) << i;
        }
        int count = ns_popcount(members);
        *spread = INFINITY;
        if (count < NS_FEWEST_NEIGHBORS || 2 * count < around->count) break;
        for (uint32_t rest = members; rest; rest &= rest - 1)
            ns_add_sample(&sums, ns_neighbor(cells, x, y, around, ns_lowest_bit(rest)), 1);
        plane = ns_fit_plane(&sums, 0.1);
        double total = 0;
        for (uint32_t rest = members; rest; rest &= rest - 1) {
            ns_sample p = ns_neighbor(cells, x, y, around, ns_lowest_bit(rest));
            total += fabs(p.z - ns_height_on(plane, p.x, p.y));
        }
        *spread = total / (sums.w - 3);
        tolerance = 0.1 + 2 * *spread;
    }
    return plane;
}

/* Whether the nearest points that lie under the plane are mostly as deep as the cell's own. */
NS_INLINE bool ns_is_in_a_layer(const ns_cells *cells, int64_t x, int64_t y, ns_plane plane) {
    ns_sample own = ns_sample_at(cells, x, y, 0, 0);
    int under = 0, alike = 0;
    for (int ring = 1; ring <= NS_LAST_RING && under < 6; ring++) {
        for (int j = -ring; j <= ring; j++) {
            for (int i = -ring; i <= ring; i += j == -ring || j == ring ? 1 : 2 * ring) {
                if (ns_state_at(cells, x + i, y + j) != NS_KEPT) continue;
                ns_sample p = ns_seen_from(own, ns_sample_at(cells, x, y, i, j));
                double depth = ns_height_on(plane, p.x, p.y) - p.z;
                double error = 0.5 + 0.15 * ring * ns_cell_size(cells);
                under += depth > 1 + error;
                alike += depth > 1 + error && fabs(depth - plane.z) < error;
            }
        }
    }
    return alike >= 3 && 2 * alike > under;
}

/* Ground under a canopy is as far below its neighbours as noise is. But a canopy is rough, so a
 * point is noise only under a smooth surface. Where that is in doubt, ground shows as a layer. */
NS_INLINE uint8_t ns_judge_pit(const ns_cells *cells, int64_t x, int64_t y) {
    /* Two quick tests of whether most neighbours are higher spare nearly all cells the plane. */
    uint32_t kept = ns_kept_around(cells, x, y);
    double brim = ns_sample_at(cells, x, y, 0, 0).z + 0.75;
    int higher = 0, others = ns_popcount(kept) - 1;
    for (; kept; kept &= kept - 1) {
        int k = ns_lowest_bit(kept);
        higher += ns_sample_at(cells, x, y, k % 3 - 1, k / 3 - 1).z > brim;
    }
    if (2 * higher < others) return NS_KEPT;
    ns_surroundings around;
    around.count = around.rings = 0;
    ns_gather_rings(cells, x, y, 4, &around);
    if (!around.count || ns_middle_point(cells, x, y, &around).z <= 0.75) return NS_KEPT;
    ns_gather_rings(cells, x, y, 16, &around);
    if (around.count < NS_FEWEST_NEIGHBORS) return NS_KEPT;
    double spread;
    ns_plane plane = ns_common_plane(cells, x, y, &around, &spread);
    if (spread > 0.25 || plane.z <= 1) return NS_KEPT;
    return spread > 0.07 && ns_is_in_a_layer(cells, x, y, plane) ? NS_KEPT : NS_NOISE;
}

/* A quick test, which most ground passes. */
NS_INLINE bool ns_is_in_line_with_next_cells(const ns_cells *cells, int64_t x, int64_t y) {
    uint32_t others = ns_kept_around(cells, x, y) & ~(1U << 4);
    if (ns_popcount(others) < 3) return false;
    ns_sample own = ns_sample_at(cells, x, y, 0, 0);
    ns_plane_sums sums = {0, 0, 0, 0, 0, 0, 0, 0, 0};
    for (; others; others &= others - 1) {
        int k = ns_lowest_bit(others);
        ns_add_sample(&sums, ns_seen_from(own, ns_sample_at(cells, x, y, k % 3 - 1, k / 3 - 1)), 1);
    }
    return fabs(ns_fit_plane(&sums, 0.1).z) < NS_ROUGHNESS;
}

/* Once the canopy is gone, any point far off its neighbours' plane is wrong. Their own spread
 * allows for ridges and ditches. */
NS_INLINE uint8_t ns_judge_outlier(const ns_cells *cells, int64_t x, int64_t y) {
    if (ns_is_in_line_with_next_cells(cells, x, y)) return NS_KEPT;
    ns_surroundings around;
    around.count = around.rings = 0;
    ns_gather_rings(cells, x, y, 16, &around);
    if (around.count < NS_FEWEST_NEIGHBORS) return NS_KEPT;
    double spread;
    ns_plane plane = ns_common_plane(cells, x, y, &around, &spread);
    double allowed = NS_ROUGHNESS + 3 * spread;
    if (plane.z <= allowed + 1) return -plane.z > allowed ? NS_OBJECT : NS_KEPT;
    return ns_is_in_a_layer(cells, x, y, plane) ? NS_KEPT : NS_NOISE;
}

#endif
