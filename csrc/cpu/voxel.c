/* Numbering the cells that points fall in. */
#include "common/lattice.h"
#include "cpu/box.h"
#include "cpu/kernels.h"
#include "cpu/rank.h"

enum { BLOCK = 128, PREFETCH_DISTANCE = 16 };

typedef struct {
    ns_matrix pos;
    ns_ints batch;
    ns_lattice lattice;
    int64_t axis;        /* For list_cells. */
    const int64_t *rows; /* For list_coords. */
    int64_t *out;
} voxel_job;

static ns_status measure(ns_context *context, voxel_job *job) {
    ns_matrix pos = job->pos;
    ns_lattice *lattice = &job->lattice;
    lattice->rule.type = pos.type;
    lattice->dimensions = pos.columns;
    NS_SCRATCH(context, lattice->axes, pos.columns);
    int64_t run = ns_ceil_div(pos.rows, ns_parts(context, pos.rows));
    ns_number *box;
    NS_TRY(ns_find_boxes(context, pos, run, &box));
    for (int64_t row = 0; row < pos.rows; row += run, box += 2 * pos.columns) {
        for (int64_t d = 0; d < pos.columns; d++) {
            ns_axis *axis = &lattice->axes[d];
            ns_number low = box[d], high = box[pos.columns + d];
            if (row == 0 || ns_precedes(pos.type, low, axis->low)) axis->low = low;
            if (row == 0 || ns_precedes(pos.type, axis->high, high)) axis->high = high;
        }
    }
    if (job->batch.data) {
        ns_bounds items;
        NS_TRY(ns_check_indices(context, job->batch, NS_INFER, &items));
        lattice->batch.low.whole = items.low;
        lattice->batch.high.whole = items.high;
    }
    return NS_OK;
}

NS_INLINE int64_t cell_at(const voxel_job *job, ns_type type, int64_t row, int64_t d) {
    ns_cell_rule rule = job->lattice.rule;
    rule.type = type;
    ns_number x = ns_load_number(job->pos.data, type, row * job->pos.columns + d);
    return ns_cell(rule, &job->lattice.axes[d], x);
}

NS_INLINE void number_points(const voxel_job *job, ns_type type, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
        int64_t id = 0;
        for (int64_t d = 0; d < job->pos.columns; d++) {
            const ns_axis *axis = &job->lattice.axes[d];
            id += (cell_at(job, type, row, d) - axis->first) * axis->stride;
        }
        job->out[row] = id;
    }
}

/* Whether all cells fit int32, the widest integer that AVX2 converts floats to. */
static bool has_small_cells(const ns_lattice *lattice) {
    for (int64_t d = 0; d < lattice->dimensions; d++) {
        if (lattice->axes[d].first < INT32_MIN || lattice->axes[d].last > INT32_MAX) return false;
    }
    return true;
}

/* ns_cell for three small axes, with the points as a flat array so that it vectorises. */
#define DEFINE_NUMBER_XYZ(name, scalar, round_down, round_even)                                    \
    NS_INLINE void name(const voxel_job *job, int64_t begin, int64_t end) {                        \
        const ns_axis *axes = job->lattice.axes;                                                   \
        scalar origin[3 * BLOCK], size[3 * BLOCK];                                                 \
        for (int64_t i = 0; i < 3 * ns_min(BLOCK, end - begin); i++) {                             \
            origin[i] = (scalar)axes[i % 3].origin.real;                                           \
            size[i] = (scalar)axes[i % 3].size;                                                    \
        }                                                                                          \
        for (int64_t row = begin; row < end; row += BLOCK) {                                       \
            const scalar *x = (const scalar *)job->pos.data + 3 * row;                             \
            int64_t count = ns_min(BLOCK, end - row);                                              \
            int32_t cells[3 * BLOCK];                                                              \
            if (job->lattice.rule.rounding == NS_FLOOR) {                                          \
                for (int64_t i = 0; i < 3 * count; i++)                                            \
                    cells[i] = (int32_t)round_down((x[i] - origin[i]) / size[i]);                  \
            } else {                                                                               \
                for (int64_t i = 0; i < 3 * count; i++)                                            \
                    cells[i] = (int32_t)round_even((x[i] - origin[i]) / size[i]);                  \
            }                                                                                      \
            combine_xyz(axes, cells, count, job->out + row);                                       \
        }                                                                                          \
    }

NS_INLINE void combine_xyz(const ns_axis *axes, const int32_t *cells, int64_t count,
                           int64_t *restrict ids) {
    ns_axis x = axes[0], y = axes[1], z = axes[2];
    for (int64_t i = 0; i < count; i++) {
        ids[i] = (cells[3 * i] - x.first) + (cells[3 * i + 1] - y.first) * y.stride +
                 (cells[3 * i + 2] - z.first) * z.stride;
    }
}

DEFINE_NUMBER_XYZ(number_float_xyz, float, floorf, rintf)
DEFINE_NUMBER_XYZ(number_double_xyz, double, floor, rint)

NS_TASK(number_cells, voxel_job) {
    ns_type type = job->pos.type;
    bool xyz = job->pos.columns == 3 && has_small_cells(&job->lattice);
    if (xyz && type == NS_F32) {
        number_float_xyz(job, begin, end);
    } else if (xyz && type == NS_F64) {
        number_double_xyz(job, begin, end);
    } else if (type == NS_F32) {
        number_points(job, NS_F32, begin, end);
    } else {
        number_points(job, type, begin, end);
    }
    if (!job->batch.data) return;
    ns_axis items = job->lattice.batch;
    for (int64_t row = begin; row < end; row++) {
        job->out[row] += (job->batch.data[row] - items.first) * items.stride;
    }
}

ns_status ns_cpu_grid_cluster(ns_context *context, ns_matrix pos, ns_grid grid, ns_ints batch,
                              ns_result *ids) {
    voxel_job job = {.pos = pos, .batch = batch};
    NS_RESULT(context, job.out, ids, pos.rows);
    if (pos.rows == 0) return NS_OK;
    NS_TRY(measure(context, &job));
    NS_TRY(ns_plan_grid(context, grid, &job.lattice));
    ns_for(context, pos.rows, number_cells, &job);
    return NS_OK;
}

NS_TASK(list_cells, voxel_job) {
    for (int64_t row = begin; row < end; row++) {
        job->out[row] = cell_at(job, job->pos.type, row, job->axis);
    }
}

typedef struct {
    int64_t *ids;
    const int64_t *ranks;
    int64_t distinct;
} fold_job;

NS_TASK(append_ranks, fold_job) {
    for (int64_t i = begin; i < end; i++) job->ids[i] = job->ids[i] * job->distinct + job->ranks[i];
}

/* Replaces values by their ranks, and gives how many are distinct. */
static ns_status compress(ns_context *context, int64_t *values, int64_t count, int64_t *distinct) {
    ns_ranking ranking;
    ns_bounds bounds = ns_bounds_of(context, values, count);
    NS_TRY(ns_rank(context, values, count, bounds, values, NULL, &ranking));
    context->release(context, ranking.last);
    *distinct = ranking.distinct;
    return NS_OK;
}

/* Where int64 cannot number the cells, it numbers the occupied ones, adding one axis at a time. */
static ns_status number_occupied_cells(ns_context *context, voxel_job job, int64_t *cells) {
    int64_t count = job.pos.rows;
    fold_job fold = {.ids = job.out};
    if (job.batch.data) {
        memcpy(fold.ids, job.batch.data, (size_t)count * sizeof *fold.ids);
    } else {
        memset(fold.ids, 0, (size_t)count * sizeof *fold.ids);
    }
    NS_SCRATCH(context, job.out, count);
    fold.ranks = job.out;
    for (job.axis = job.pos.columns - 1; job.axis >= 0; job.axis--) {
        NS_TRY(compress(context, fold.ids, count, cells));
        ns_for(context, count, list_cells, &job);
        NS_TRY(compress(context, job.out, count, &fold.distinct));
        NS_TRY(ns_multiply_cells(context, cells, fold.distinct));
        ns_for(context, count, append_ranks, &fold);
    }
    context->release(context, job.out);
    return NS_OK;
}

NS_INLINE void write_coords(const voxel_job *job, ns_type type, int64_t columns, int64_t begin,
                            int64_t end) {
    const char *pos = job->pos.data;
    for (int64_t voxel = begin; voxel < end; voxel++) {
        int64_t ahead = job->rows[ns_min(voxel + PREFETCH_DISTANCE, end - 1)];
        __builtin_prefetch(pos + ahead * columns * ns_type_bytes(type));
        for (int64_t d = 0; d < columns; d++) {
            job->out[voxel * columns + d] = cell_at(job, type, job->rows[voxel], d);
        }
    }
}

NS_TASK(list_coords, voxel_job) {
    if (job->pos.type == NS_F32 && job->pos.columns == 3) {
        write_coords(job, NS_F32, 3, begin, end);
    } else {
        write_coords(job, job->pos.type, job->pos.columns, begin, end);
    }
}

ns_status ns_cpu_voxelize(ns_context *context, ns_matrix pos, int precision, const double *size,
                          ns_ints batch, ns_rounding rounding, ns_result *inverse,
                          ns_result *coords) {
    voxel_job job = {.pos = pos, .batch = batch};
    NS_RESULT(context, job.out, inverse, pos.rows);
    ns_ranking voxels = {0};
    if (pos.rows > 0) {
        NS_TRY(measure(context, &job));
        NS_TRY(ns_plan_voxels(context, size, precision, rounding, &job.lattice));
        int64_t cells = job.lattice.cells;
        if (cells > 0) {
            ns_for(context, pos.rows, number_cells, &job);
        } else {
            NS_TRY(number_occupied_cells(context, job, &cells));
        }
        ns_bounds bounds = {0, cells - 1};
        NS_TRY(ns_rank(context, job.out, pos.rows, bounds, job.out, NULL, &voxels));
    }
    job.rows = voxels.last;
    NS_RESULT(context, job.out, coords, voxels.distinct);
    ns_for(context, voxels.distinct, list_coords, &job);
    return NS_OK;
}
