/* Finding roofs by their walls. Rows, columns and diagonals are cut into stretches at each wall,
 * and a cell is judged by how its four stretches end. One ramp or tree beside a roof misleads only
 * the lines through it. Lengths are in metres. */
#ifndef NS_COMMON_TERRAIN_WALLS_H
#define NS_COMMON_TERRAIN_WALLS_H

#include "common/terrain_grid.h"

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
    double run = sqrt(stop.run_squared);
    double a = ns_slope_to(before) * run, b = ns_slope_to(after) * run;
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
    /* A stretch without any wall may run along a cliff. It is held to the side of the largest roof,
     * where others are held to its diagonal. */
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
    /* Lines that run into a dropped roof, without a step, stand in for some of the walls. */
    bool is_enclosed = (raised >= 1 && falls >= 4) || (joined >= 3 && falls >= 3);
    bool is_cut_off = !level && falls + joined >= 3 && tall >= (joined ? 1 : 2);
    return is_enclosed || is_cut_off ? NS_ROOF : NS_KEPT;
}

/* A cell whose lines all missed a wall would lift the surface under its whole roof. So a cell goes
 * if most of those around it are roof, and about as high. */
NS_INLINE uint8_t ns_judge_remnant(const ns_cells *cells, int64_t x, int64_t y) {
    if (ns_popcount(ns_kept_around(cells, x, y)) > 6) return NS_KEPT;
    double z = ns_sample_at(cells, x, y, 0, 0).z;
    int kept = 0, roofs = 0;
    for (int j = -2; j <= 2; j++) {
        for (int i = -2; i <= 2; i++) {
            uint8_t state = ns_state_at(cells, x + i, y + j);
            kept += state == NS_KEPT;
            roofs += state == NS_ROOF && fabs(ns_sample_at(cells, x, y, i, j).z - z) < 2;
        }
    }
    return roofs > kept ? NS_ROOF : NS_KEPT;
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
