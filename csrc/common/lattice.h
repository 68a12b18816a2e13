/* The rule that gives a point its cell, and the numbering of the cells that a cloud spans. */
#ifndef NS_COMMON_LATTICE_H
#define NS_COMMON_LATTICE_H

#include "common/errors.h"
#include "common/number.h"

typedef struct {
    ns_number low, high; /* Of the points. */
    ns_number origin;
    double size;
    int64_t first, last; /* Cells. */
    int64_t stride;
} ns_axis;

typedef struct {
    ns_type type;
    ns_rounding rounding;
    bool size_is_float32;
} ns_cell_rule;

/* A cell's number is the sum of (cell - first) * stride over the axes and the batch. */
typedef struct {
    ns_cell_rule rule;
    int64_t dimensions;
    ns_axis *axes;
    ns_axis batch;
    int64_t cells; /* 0 if int64 cannot number them. */
} ns_lattice;

/* Stands for every cell that int64 cannot hold. */
#define NS_NO_CELL INT64_MIN

NS_INLINE ns_number ns_load_number(const void *data, ns_type type, int64_t i) {
    ns_number number;
    if (type == NS_I64) {
        number.integer = ((const int64_t *)data)[i];
    } else {
        number.floating = ns_load_float(data, type, i);
    }
    return number;
}

NS_INLINE int64_t ns_cell(ns_cell_rule rule, const ns_axis *axis, ns_number x) {
    double size = axis->size, cell;
    if (rule.type == NS_F32) {
        cell = ((float)x.floating - (float)axis->origin.floating) / (float)size;
    } else if (rule.type == NS_F64) {
        cell = (x.floating - axis->origin.floating) / size;
    } else {
        uint64_t offset = ns_gap(axis->origin.integer, x.integer);
        if (size == floor(size) && size < 0x1p64) {
            offset /= (uint64_t)size;
            return offset > INT64_MAX ? NS_NO_CELL : (int64_t)offset;
        }
        cell = rule.size_is_float32 ? (float)offset / (float)size : (double)offset / size;
    }
    cell = rule.rounding == NS_FLOOR ? floor(cell) : rint(cell);
    return fabs(cell) < 0x1p63 ? (int64_t)cell : NS_NO_CELL;
}

static inline double ns_as_double(ns_type type, ns_number x) {
    return type == NS_I64 ? (double)x.integer : x.floating;
}

static inline bool ns_precedes(ns_type type, ns_number a, ns_number b) {
    return type == NS_I64 ? a.integer < b.integer : a.floating < b.floating;
}

static inline void ns_number_cells(ns_lattice *lattice) {
    int64_t cells = 1;
    for (int64_t d = 0; d <= lattice->dimensions; d++) {
        ns_axis *axis = d < lattice->dimensions ? &lattice->axes[d] : &lattice->batch;
        uint64_t gap = ns_gap(axis->first, axis->last);
        axis->stride = cells;
        bool fits = cells > 0 && gap < (uint64_t)(INT64_MAX / cells);
        cells = fits ? cells * ((int64_t)gap + 1) : 0;
    }
    lattice->cells = cells;
}

/* For numbering occupied cells alone, which can overflow only beyond three billion points. */
static inline ns_status ns_multiply_cells(ns_context *context, int64_t *cells, int64_t factor) {
    if (*cells > INT64_MAX / factor) {
        return NS_FAIL(context, NS_BAD_VALUE,
                       "pos has too many distinct cells, too far apart; voxelize it in tiles");
    }
    *cells *= factor;
    return NS_OK;
}

/* Both plans take a lattice that has its rule's type, and low and high of every axis. */
static inline ns_status ns_plan_grid(ns_context *context, ns_grid grid, ns_lattice *lattice) {
    ns_type type = lattice->rule.type;
    lattice->rule.rounding = NS_FLOOR;
    lattice->rule.size_is_float32 = grid.size_is_float32;
    for (int64_t d = 0; d < lattice->dimensions; d++) {
        ns_axis *axis = &lattice->axes[d];
        ns_number start = grid.start ? grid.start[d] : axis->low;
        ns_number end = grid.end ? grid.end[d] : axis->high;
        bool below = ns_precedes(type, axis->low, start);
        if (below || ns_precedes(type, end, axis->high)) {
            return NS_FAIL(context, NS_BAD_VALUE,
                           "pos holds %.9g on axis %" PRId64
                           ", outside [start, end] = [%.9g, %.9g]; voxelize needs no bounds",
                           ns_as_double(type, below ? axis->low : axis->high), d,
                           ns_as_double(type, start), ns_as_double(type, end));
        }
        axis->origin = start;
        axis->size = grid.size[d];
        axis->first = 0;
        axis->last = ns_cell(lattice->rule, axis, end);
    }
    /* PyG counts batch items from 0 only where it is given a start. */
    lattice->batch.first = grid.start ? 0 : lattice->batch.low.integer;
    lattice->batch.last = lattice->batch.high.integer;
    ns_number_cells(lattice);
    if (lattice->cells > 0) return NS_OK;
    return NS_FAIL(context, NS_BAD_VALUE,
                   "at size %g the grid has more cells than int64 can number; voxelize works for "
                   "any extent",
                   grid.size[0]);
}

static inline ns_status ns_plan_voxels(ns_context *context, const double *size, int precision,
                                       ns_rounding rounding, ns_lattice *lattice) {
    lattice->rule.rounding = rounding;
    for (int64_t d = 0; d < lattice->dimensions; d++) {
        ns_axis *axis = &lattice->axes[d];
        axis->origin.floating = 0;
        axis->size = size[d];
        axis->first = ns_cell(lattice->rule, axis, axis->low);
        axis->last = ns_cell(lattice->rule, axis, axis->high);
        double farthest =
            -axis->low.floating > axis->high.floating ? axis->low.floating : axis->high.floating;
        if (axis->first == NS_NO_CELL || axis->last == NS_NO_CELL) {
            return NS_FAIL(context, NS_BAD_VALUE,
                           "pos holds %g, whose cell at size %g does not fit int64", farthest,
                           size[d]);
        }
        double spacing = farthest == 0 ? 0 : ldexp(1, ilogb(farthest) + 1 - precision);
        if (spacing > size[d]) {
            (void)snprintf(context->warning, sizeof context->warning,
                           "near %g the floats of pos are %g apart, which is coarser than the "
                           "voxel size %g; subtract an offset first, or use float64",
                           farthest, spacing, size[d]);
        }
    }
    lattice->batch.first = lattice->batch.low.integer;
    lattice->batch.last = lattice->batch.high.integer;
    ns_number_cells(lattice);
    return NS_OK;
}

#endif
