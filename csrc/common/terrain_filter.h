/* The rules that tell which cells hold no ground. Each decides one cell, or one line of cells. */
#ifndef NS_COMMON_TERRAIN_FILTER_H
#define NS_COMMON_TERRAIN_FILTER_H

#include "common/terrain_grid.h"

#define NS_ROUGHNESS 0.3 /* What bare ground may stray from a plane, in metres. */
#define NS_STEEPEST 1.0  /* The slope beyond which a rise is a step, and no hillside. */

/* ---- Outliers: points off the plane of their neighbours ---- */

enum { NS_MOST_NEIGHBORS = 24, NS_FEWEST_NEIGHBORS = 6, NS_LAST_RING = 12 };

/* The kept points around a cell's own, and as seen from it, ring by ring. */
typedef struct {
    ns_sample points[NS_MOST_NEIGHBORS];
    int count, rings;
} ns_surroundings;

NS_INLINE void ns_gather_rings(const ns_cells *cells, int64_t x, int64_t y, int wanted,
                               ns_surroundings *around) {
    ns_sample own = ns_sample_at(cells, x, y, 0, 0);
    int count = around->count, ring = around->rings;
    while (count < wanted && ring < NS_LAST_RING) {
        ring++;
        /* A cell of each side in turn, so that a ring that is cut short is still all round. */
        for (int along = -ring; along < ring; along++) {
            int is[4] = {along, ring, -along, -ring}, js[4] = {-ring, along, ring, -along};
            for (int side = 0; side < 4; side++) {
                if (ns_state_at(cells, x + is[side], y + js[side]) != NS_KEPT) continue;
                if (count == NS_MOST_NEIGHBORS) continue;
                ns_sample p = ns_sample_at(cells, x, y, is[side], js[side]);
                ns_sample seen = {p.x - own.x, p.y - own.y, p.z - own.z};
                around->points[count++] = seen;
            }
        }
    }
    around->count = count;
    around->rings = ring;
}

/* The one of median height among the nearest few. */
NS_INLINE ns_sample ns_middle_point(const ns_surroundings *around) {
    int count = (int)ns_min(around->count, 9), middle = 0, most = -1;
    for (int i = 0; i < count; i++) {
        int lower = 0;
        for (int j = 0; j < count; j++) lower += around->points[j].z < around->points[i].z;
        if (lower <= count / 2 && lower > most) middle = i, most = lower;
    }
    return around->points[middle];
}

/* The plane that most of the points lie on. `spread` gets their mean distance from it, or infinity
 * if there is no such plane. */
NS_INLINE ns_plane ns_common_plane(const ns_surroundings *around, double *spread) {
    ns_sample middle = ns_middle_point(around);
    ns_plane plane = {middle.z, 0, 0};
    double tolerance = 0;
    for (int round = 0; round < 3; round++) {
        ns_plane_sums sums = {0, 0, 0, 0, 0, 0, 0, 0, 0};
        uint32_t members = 0;
        for (int i = 0; i < around->count; i++) {
            ns_sample p = around->points[i];
            /* The first round knows no slope yet, and allows any that ground may have. */
            double apart = fmax(fabs(p.x - middle.x), fabs(p.y - middle.y));
            double allowed = round ? tolerance : NS_ROUGHNESS + NS_STEEPEST * apart;
            if (fabs(p.z - ns_height_on(plane, p.x, p.y)) > allowed) continue;
            ns_add_sample(&sums, p, 1);
            members |= (uint32_t)1 << i;
        }
        *spread = INFINITY;
        if (sums.w < NS_FEWEST_NEIGHBORS || 2 * sums.w < around->count) break;
        plane = ns_fit_plane(&sums, 0.1);
        double total = 0;
        for (int i = 0; i < around->count; i++) {
            ns_sample p = around->points[i];
            total += members >> i & 1 ? fabs(p.z - ns_height_on(plane, p.x, p.y)) : 0;
        }
        *spread = total / (sums.w - 3);
        tolerance = 0.1 + 2 * *spread;
    }
    return plane;
}

/* Ground under a canopy is as far below its neighbours as noise is. But a canopy is rough, so a
 * point is taken for noise only under a smooth surface. */
NS_INLINE uint8_t ns_judge_pit(const ns_cells *cells, int64_t x, int64_t y) {
    ns_surroundings around;
    around.count = around.rings = 0;
    ns_gather_rings(cells, x, y, 4, &around);
    int higher = 0;
    for (int i = 0; i < around.count; i++) higher += around.points[i].z > 0.75;
    if (2 * higher <= around.count) return NS_KEPT;
    ns_gather_rings(cells, x, y, 16, &around);
    if (around.count < NS_FEWEST_NEIGHBORS) return NS_KEPT;
    double spread;
    ns_plane plane = ns_common_plane(&around, &spread);
    return spread < 0.1 && plane.z > 1 ? NS_NOISE : NS_KEPT;
}

/* Once the canopy is gone, any point far off its neighbours' plane is wrong. Their own spread
 * allows for ridges and ditches. */
NS_INLINE uint8_t ns_judge_outlier(const ns_cells *cells, int64_t x, int64_t y) {
    ns_surroundings around;
    around.count = around.rings = 0;
    ns_gather_rings(cells, x, y, NS_FEWEST_NEIGHBORS, &around);
    if (around.count < NS_FEWEST_NEIGHBORS) return NS_KEPT;
    ns_plane_sums sums = {0, 0, 0, 0, 0, 0, 0, 0, 0};
    for (int i = 0; i < around.count; i++) ns_add_sample(&sums, around.points[i], 1);
    if (fabs(ns_fit_plane(&sums, 0.1).z) < NS_ROUGHNESS) return NS_KEPT;
    ns_gather_rings(cells, x, y, 16, &around);
    double spread;
    ns_plane plane = ns_common_plane(&around, &spread);
    double allowed = NS_ROUGHNESS + 3 * spread;
    return plane.z > allowed + 1 ? NS_NOISE : -plane.z > allowed ? NS_OBJECT : NS_KEPT;
}

/* ---- Openings ---- */

/* Heights are held as keys whose maximum is wanted, and where 0 stands for none. An erosion
 * spreads the complements of the keys, and a dilation the keys themselves.
 *
 * If `keys` holds maxima over windows of the radius `step`, this is that over twice the radius. For
 * the step 0 it is that over the radius 1. */
NS_INLINE uint64_t ns_widen_window(const ns_cells *cells, const uint64_t *keys, int64_t x,
                                   int64_t y, int64_t step) {
    int64_t reach = ns_max(step, 1), stride = step ? 2 * step : 1;
    uint64_t most = 0;
    for (int64_t j = -reach; j <= reach; j += stride) {
        const uint64_t *row = keys + ns_min(ns_max(y + j, 0), cells->rows - 1) * cells->columns;
        for (int64_t i = -reach; i <= reach; i += stride) {
            uint64_t key = row[ns_min(ns_max(x + i, 0), cells->columns - 1)];
            most = key > most ? key : most;
        }
    }
    return most;
}

/* An opening also cuts into hilltops, and into slopes at the cloud's edge. But there the ground
 * goes on falling as the window doubles, which it does not around a tree. So that fall is allowed.
 */
NS_INLINE bool ns_stands_out(double z, double opened, double further_fall, double radius,
                             double slope) {
    return z - opened > NS_ROUGHNESS + slope * radius + further_fall;
}

/* ---- Roofs: what lies between walls ---- */

/* How a stretch of a line ends: as far as is known, at a step down, or at a step up. NS_TALL is a
 * step down that is too high for a terrace, and that no other step down follows. */
enum { NS_UNKNOWN, NS_DOWN, NS_TALL, NS_UP };

/* What a line says of a cell. 0 stands for a stretch too long for a roof. */
NS_INLINE uint8_t ns_vote(int one_end, int other_end, bool is_narrow) {
    return (uint8_t)(one_end | other_end << 2 | 16 | (is_narrow ? 32 : 0));
}

enum { NS_DIRECTIONS_OF_LINES = 4 };

/* A row, a column or a diagonal. Its cell t is (x + t * i, y + t * j). */
typedef struct {
    int64_t x, y, i, j, length;
    uint8_t *votes;
} ns_line;

NS_INLINE int64_t ns_count_lines(const ns_cells *cells) {
    return 3 * (cells->columns + cells->rows) - 2;
}

NS_INLINE ns_line ns_line_of(const ns_cells *cells, uint8_t *votes, int64_t n) {
    int64_t columns = cells->columns, rows = cells->rows, diagonals = columns + rows - 1;
    ns_line line = {0, n, 1, 0, columns, votes};
    if (n < rows) return line;
    n -= rows;
    if (n < columns) {
        ns_line column = {n, 0, 0, 1, rows, votes + columns * rows};
        return column;
    }
    n -= columns;
    bool falls = n >= diagonals;
    n -= falls ? diagonals : 0;
    int64_t x = ns_max(n - (rows - 1), 0), y = ns_max(rows - 1 - n, 0);
    ns_line diagonal = {x,
                        falls ? rows - 1 - y : y,
                        1,
                        falls ? -1 : 1,
                        ns_min(columns - x, rows - y),
                        votes + (2 + falls) * columns * rows};
    return diagonal;
}

NS_INLINE int64_t ns_cell_on(const ns_cells *cells, const ns_line *line, int64_t t) {
    return (line->y + t * line->j) * cells->columns + line->x + t * line->i;
}

/* From a kept cell of a line to the next. It is not `whole` at the line's end or across a roof. */
typedef struct {
    int64_t to;
    double rise, run;
    bool whole;
} ns_link;

NS_INLINE ns_link ns_link_from(const ns_cells *cells, const ns_line *line, int64_t from) {
    ns_link link = {from + 1, 0, 1, from >= 0};
    for (; link.to < line->length; link.to++) {
        uint8_t state = cells->states[ns_cell_on(cells, line, link.to)];
        if (state == NS_KEPT) break;
        if (state == NS_ROOF) link.whole = false;
    }
    link.whole = link.whole && link.to < line->length;
    if (!link.whole) return link;
    int64_t x = line->x + from * line->i, y = line->y + from * line->j, steps = link.to - from;
    ns_sample a = ns_sample_at(cells, x, y, 0, 0);
    ns_sample b = ns_sample_at(cells, x, y, steps * line->i, steps * line->j);
    link.rise = b.z - a.z;
    link.run = sqrt((b.x - a.x) * (b.x - a.x) + (b.y - a.y) * (b.y - a.y) + 1);
    return link;
}

NS_INLINE double ns_clamp(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

/* The part of a link's rise that the slopes before and after it do not explain. */
NS_INLINE double ns_step_of(ns_link before, ns_link link, ns_link after) {
    double a = ns_clamp(before.rise / before.run, -NS_STEEPEST, NS_STEEPEST) * link.run;
    double b = ns_clamp(after.rise / after.run, -NS_STEEPEST, NS_STEEPEST) * link.run;
    return link.rise - (a < b ? ns_clamp(link.rise, a, b) : ns_clamp(link.rise, b, a));
}

NS_INLINE void ns_cast_votes(const ns_cells *cells, const ns_line *line, int64_t first,
                             int64_t last, int start, int end, double max_width) {
    double width = (double)(last - first) * ns_cell_size(cells) * (line->i && line->j ? 1.4142 : 1);
    uint8_t vote = width > max_width ? 0 : ns_vote(start, end, width <= 12);
    for (int64_t t = first; t <= last; t++) line->votes[ns_cell_on(cells, line, t)] = vote;
}

/* Cuts a line at its walls, and tells each cell how its stretch ends. */
NS_INLINE void ns_find_walls(const ns_cells *cells, uint8_t *votes, int64_t n,
                             ns_terrain_rules rules) {
    ns_line line = ns_line_of(cells, votes, n);
    ns_link before = ns_link_from(cells, &line, -1), link = ns_link_from(cells, &line, before.to);
    int64_t first = before.to, held_first = 0, held_last = -1;
    /* A stretch's votes are held back until the next one shows whether its wall is a stair. */
    int start = NS_UNKNOWN, held_start = NS_UNKNOWN, held_end = NS_UNKNOWN;
    while (before.to < line.length) {
        ns_link after = ns_link_from(cells, &line, link.to);
        double step = ns_step_of(before, link, after);
        if (!link.whole || fabs(step) >= rules.wall_height + 0.05 * link.run) {
            int down = fabs(step) >= 1.35 * rules.wall_height ? NS_TALL : NS_DOWN;
            int end = !link.whole ? NS_UNKNOWN : step > 0 ? NS_UP : down;
            if (held_end == NS_TALL && link.whole && step < 0) held_end = NS_DOWN;
            ns_cast_votes(cells, &line, held_first, held_last, held_start, held_end,
                          rules.max_width);
            held_first = first, held_last = before.to, held_start = start, held_end = end;
            bool is_stair = start == NS_DOWN || start == NS_TALL;
            start = !link.whole ? NS_UNKNOWN : step < 0 ? NS_UP : is_stair ? NS_DOWN : down;
            first = link.to;
        }
        before = link;
        link = after;
    }
    ns_cast_votes(cells, &line, held_first, held_last, held_start, held_end, rules.max_width);
}

/* A roof falls away on most lines, or on all that the cloud shows enough of. A terrace has lines
 * that run on, or that meet a step up. A narrow shaft is a cluster of low noise. */
NS_INLINE uint8_t ns_judge_votes(const ns_cells *cells, const uint8_t *votes, int64_t cell) {
    int raised = 0, level = 0, sunk = 0, down = 0, tall = 0;
    for (int d = 0; d < NS_DIRECTIONS_OF_LINES; d++) {
        int vote = votes[d * cells->columns * cells->rows + cell], a = vote & 3, b = vote >> 2 & 3;
        sunk +=
            (vote & 32) && (a == NS_UP || b == NS_UP) && (a == NS_UP || !a) && (b == NS_UP || !b);
        if (!vote || a == NS_UP || b == NS_UP) {
            level++;
            continue;
        }
        raised += a && b;
        down += (a != NS_UNKNOWN) + (b != NS_UNKNOWN);
        tall += (a == NS_TALL) + (b == NS_TALL);
    }
    if (sunk == NS_DIRECTIONS_OF_LINES) return NS_NOISE;
    bool is_roof = raised >= 3 || (raised >= 1 && down >= 4) || (!level && down >= 3 && tall >= 2);
    return is_roof ? NS_ROOF : NS_KEPT;
}

#endif
