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
    int is[NS_MOST_NEIGHBORS + 1], js[NS_MOST_NEIGHBORS + 1];
    int count = around->count, ring = around->rings;
    while (count < wanted && ring < NS_LAST_RING) {
        ring++;
        /* A cell of each side in turn, so that a ring that is cut short is still all round. */
        for (int along = -ring; along < ring; along++) {
            for (int side = 0, i = along, j = -ring; side < 4; side++) {
                is[count] = i, js[count] = j;
                count +=
                    (ns_state_at(cells, x + i, y + j) == NS_KEPT) & (count < NS_MOST_NEIGHBORS);
                int turned = -j;
                j = i, i = turned;
            }
        }
    }
    ns_sample own = ns_sample_at(cells, x, y, 0, 0);
    for (int k = around->count; k < count; k++) {
        ns_sample p = ns_sample_at(cells, x, y, is[k], js[k]);
        ns_sample seen = {p.x - own.x, p.y - own.y, p.z - own.z};
        around->points[k] = seen;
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
            double u = fabs(p.x - middle.x), v = fabs(p.y - middle.y), apart = u > v ? u : v;
            double allowed = round ? tolerance : NS_ROUGHNESS + NS_STEEPEST * apart;
            members |= (uint32_t)(fabs(p.z - ns_height_on(plane, p.x, p.y)) <= allowed) << i;
        }
        int count = ns_popcount(members);
        *spread = INFINITY;
        if (count < NS_FEWEST_NEIGHBORS || 2 * count < around->count) break;
        for (uint32_t rest = members; rest; rest &= rest - 1)
            ns_add_sample(&sums, around->points[ns_lowest_bit(rest)], 1);
        plane = ns_fit_plane(&sums, 0.1);
        double total = 0;
        for (uint32_t rest = members; rest; rest &= rest - 1) {
            ns_sample p = around->points[ns_lowest_bit(rest)];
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
                ns_sample p = ns_sample_at(cells, x, y, i, j);
                double depth = ns_height_on(plane, p.x - own.x, p.y - own.y) - (p.z - own.z);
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
    if (!around.count || ns_middle_point(&around).z <= 0.75) return NS_KEPT;
    ns_gather_rings(cells, x, y, 16, &around);
    if (around.count < NS_FEWEST_NEIGHBORS) return NS_KEPT;
    double spread;
    ns_plane plane = ns_common_plane(&around, &spread);
    if (spread > 0.25 || plane.z <= 1) return NS_KEPT;
    return spread > 0.07 && ns_is_in_a_layer(cells, x, y, plane) ? NS_KEPT : NS_NOISE;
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
    if (plane.z <= allowed + 1) return -plane.z > allowed ? NS_OBJECT : NS_KEPT;
    return ns_is_in_a_layer(cells, x, y, plane) ? NS_KEPT : NS_NOISE;
}

/* ---- Openings ---- */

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

/* An opening also cuts into hilltops, and into slopes at the cloud's edge. But there the ground
 * goes on falling as the window doubles, which it does not around a tree. So that fall is allowed.
 */
NS_INLINE bool ns_stands_out(double z, double opened, double further_fall, double radius,
                             double slope) {
    return z - opened > NS_ROUGHNESS + slope * radius + further_fall;
}

/* ---- Roofs: what lies between walls ---- */

/* How a stretch of a line ends. */
enum {
    NS_UNKNOWN, /* At the cloud's edge, or under a roof that has been dropped. */
    NS_UP,      /* At a step up. */
    NS_DOWN,    /* At a step down. */
    NS_TALL     /* At one that is too high for a terrace, and that no other step down follows. */
};

/* How long it is: narrow up to 12 m, medium up to 36 m, and too wide for a roof. */
enum { NS_ONE_CELL, NS_NARROW, NS_MEDIUM, NS_WIDE, NS_TOO_WIDE };

/* The cells between two walls of a line. Each of them gets a copy, as that line's vote. */
typedef struct {
    uint8_t start : 2, end : 2, width : 3, has_roof : 1;
} ns_stretch;

enum { NS_LINES_OF_A_CELL = 4 };

/* A row, a column or a diagonal. Its cell t is (x + t * i, y + t * j). */
typedef struct {
    int64_t x, y, i, j, length;
    ns_stretch *votes;
} ns_line;

NS_INLINE int64_t ns_count_lines(const ns_cells *cells) {
    return 3 * (cells->columns + cells->rows) - 2;
}

NS_INLINE ns_line ns_line_of(const ns_cells *cells, ns_stretch *votes, int64_t n) {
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

/* A cell of a line that is kept or a roof, and the way to it from the one before. The first has no
 * rise, and the one after the last is at the line's length. */
typedef struct {
    int64_t t;
    ns_spot spot;
    double rise, run_squared;
    bool is_roof;
} ns_stop;

NS_INLINE ns_stop ns_next_stop(const ns_cells *cells, const ns_line *line, ns_stop last) {
    ns_stop stop = {last.t + 1, last.spot, 0, 1, false};
    for (; stop.t < line->length; stop.t++) {
        int64_t cell = ns_cell_on(cells, line, stop.t);
        stop.is_roof = cells->states[cell] == NS_ROOF;
        if (cells->states[cell] != NS_KEPT && !stop.is_roof) continue;
        stop.spot = cells->spots[cell];
        if (last.t < 0) break;
        double along = (double)(stop.t - last.t) * ns_cell_size(cells);
        double x = along * (double)line->i + stop.spot.x - last.spot.x;
        double y = along * (double)line->j + stop.spot.y - last.spot.y;
        stop.rise = stop.spot.z - last.spot.z;
        /* Points of two cells may almost touch, which must not make a slope of their noise. */
        stop.run_squared = x * x + y * y + 1;
        break;
    }
    return stop;
}

NS_INLINE double ns_clamp(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

NS_INLINE double ns_slope_to(ns_stop stop) {
    return ns_clamp(stop.rise / sqrt(stop.run_squared), -NS_STEEPEST, NS_STEEPEST);
}

/* The part of the rise to a stop that the slopes before and after it do not explain, if that makes
 * a wall, and else 0. A long way is less certain, and needs more. */
NS_INLINE double ns_wall_at(ns_stop before, ns_stop stop, ns_stop after, double wall_height) {
    /* Nearly all ways are short and level, and are spared the roots. */
    if (fabs(stop.rise) < 0.5 * wall_height && stop.run_squared < 20) return 0;
    double run = sqrt(stop.run_squared), a = ns_slope_to(before) * run,
           b = ns_slope_to(after) * run;
    double step = stop.rise - (a < b ? ns_clamp(stop.rise, a, b) : ns_clamp(stop.rise, b, a));
    return fabs(step) >= wall_height + 0.05 * run ? step : 0;
}

typedef struct {
    int64_t first, last;
    ns_stretch vote;
} ns_span;

NS_INLINE void ns_cast_votes(const ns_cells *cells, const ns_line *line, ns_span span,
                             double max_width) {
    double stride = ns_cell_size(cells) * (line->i && line->j ? 1.4142 : 1);
    double width = (double)(span.last - span.first) * stride;
    /* What crosses the whole cloud is more likely the top of a cliff, so it gets no diagonal. */
    if (span.vote.start == NS_UNKNOWN && span.vote.end == NS_UNKNOWN) max_width /= 1.4142;
    span.vote.width = width > max_width ? NS_TOO_WIDE : (width > 0) + (width > 12) + (width > 36);
    for (int64_t t = span.first; t <= span.last; t++)
        line->votes[ns_cell_on(cells, line, t)] = span.vote;
}

/* Cuts a line at its walls, and tells each cell of its stretch. */
NS_INLINE void ns_find_walls(const ns_cells *cells, ns_stretch *votes, int64_t n,
                             ns_terrain_rules rules) {
    ns_line line = ns_line_of(cells, votes, n);
    ns_stop none = {-1, {0, 0, 0}, 0, 1, false};
    ns_stop before = ns_next_stop(cells, &line, none), stop = ns_next_stop(cells, &line, before);
    /* A stretch is held back until the next one shows whether its wall is one of several stairs. */
    ns_span span = {before.t, -1, {0, 0, 0, 0}}, held = {0, -1, {0, 0, 0, 0}};
    while (before.t < line.length) {
        ns_stop after = ns_next_stop(cells, &line, stop);
        double step = ns_wall_at(before, stop, after, rules.wall_height);
        span.last = before.t;
        span.vote.has_roof |= before.is_roof;
        if (step != 0) {
            bool is_tall = fabs(step) >= 1.35 * rules.wall_height;
            ns_span next = {stop.t, -1, {0, 0, 0, 0}};
            if (step > 0) {
                span.vote.end = stop.is_roof ? NS_UNKNOWN : NS_UP;
                next.vote.start = is_tall && span.vote.start < NS_DOWN ? NS_TALL : NS_DOWN;
            } else {
                span.vote.end = is_tall ? NS_TALL : NS_DOWN;
                next.vote.start = before.is_roof ? NS_UNKNOWN : NS_UP;
                if (held.vote.end == NS_TALL) held.vote.end = NS_DOWN;
            }
            ns_cast_votes(cells, &line, held, rules.max_width);
            held = span;
            span = next;
        }
        before = stop;
        stop = after;
    }
    ns_cast_votes(cells, &line, held, rules.max_width);
    ns_cast_votes(cells, &line, span, rules.max_width);
}

NS_INLINE int ns_count_falls(ns_stretch vote) {
    return (vote.start >= NS_DOWN) + (vote.end >= NS_DOWN);
}

/* A narrow shaft is a cluster of low noise. A yard has walls all round, and must not make a roof of
 * the ground at their top. */
NS_INLINE uint8_t ns_judge_hollow(const ns_cells *cells, const ns_stretch *votes, int64_t cell) {
    int walls = 0, falls = 0, widest = 0;
    for (int d = 0; d < NS_LINES_OF_A_CELL; d++) {
        ns_stretch vote = votes[d * cells->columns * cells->rows + cell];
        walls += (vote.start == NS_UP) + (vote.end == NS_UP);
        falls += ns_count_falls(vote);
        widest = (int)ns_max(widest, vote.width);
    }
    if (walls && !falls && widest == NS_NARROW) return NS_NOISE;
    return walls == 2 * NS_LINES_OF_A_CELL && widest == NS_MEDIUM ? NS_YARD : NS_KEPT;
}

/* A roof falls away on most lines, or on all that the cloud shows enough of. A terrace has lines
 * that run on, or that meet a step up. */
NS_INLINE uint8_t ns_judge_roof(const ns_cells *cells, const ns_stretch *votes, int64_t cell) {
    int raised = 0, level = 0, falls = 0, joined = 0, tall = 0;
    for (int d = 0; d < NS_LINES_OF_A_CELL; d++) {
        ns_stretch vote = votes[d * cells->columns * cells->rows + cell];
        if (vote.start == NS_UP || vote.end == NS_UP || vote.width == NS_TOO_WIDE) {
            level++;
            continue;
        }
        raised += ns_count_falls(vote) == 2;
        falls += ns_count_falls(vote);
        joined += vote.has_roof;
        tall += (vote.start == NS_TALL) + (vote.end == NS_TALL);
    }
    bool is_enclosed = (raised >= 1 && falls >= 4) || (joined >= 3 && falls >= 3);
    bool is_cut_off = !level && falls + joined >= 3 && tall >= (joined ? 1 : 2);
    return is_enclosed || is_cut_off ? NS_ROOF : NS_KEPT;
}

/* Whether a cell is on a small patch that stands out on several lines, or on the rest of a roof.
 * Hills and terraces are not. */
NS_INLINE bool ns_is_on_a_patch(const ns_cells *cells, const ns_stretch *votes, int64_t cell) {
    int lines = 0;
    for (int d = 0; d < NS_LINES_OF_A_CELL; d++) {
        ns_stretch vote = votes[d * cells->columns * cells->rows + cell];
        bool stands_out = vote.width < NS_WIDE && ns_count_falls(vote) > (vote.width == NS_MEDIUM);
        lines += stands_out || vote.has_roof;
    }
    return lines >= 2;
}

#endif
