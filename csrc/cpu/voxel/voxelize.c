/* Numbering the cells that points fall in. */
#include "common/lattice.h"
#include "cpu/kernels.h"
#include "cpu/primitives/bounding_box.h"
#include "cpu/primitives/rank.h"

enum { BLOCK = 128 };

typedef struct {
    ns_matrix pos;
    ns_ints batch;
    ns_lattice lattice;
    int64_t axis; /* For list_cells. */
    /* For each voxel, the number of its cell or the row of one of its points. */
    const int64_t *notes;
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
        lattice->batch.low.integer = items.low;
        lattice->batch.high.integer = items.high;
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

/* Whether pos is 3-D floats whose cells fit int32, the widest integer that AVX2 converts them to.
 */
static bool is_small_xyz(const voxel_job *job) {
    const ns_axis *axes = job->lattice.axes;
    if (job->pos.columns != 3 || job->pos.type == NS_I64) return false;
    for (int64_t d = 0; d < 3; d++) {
        if (axes[d].first < INT32_MIN || axes[d].last > INT32_MAX) return false;
    }
    return true;
}

typedef union {
    float floats[3 * BLOCK];
    double doubles[3 * BLOCK];
} xyz_block;

/* ns_cell for such points. With the axes repeated, a block is one flat array, which vectorises. */
typedef struct {
    ns_cell_rule cell;
    xyz_block origin, size;
} xyz_rule;

NS_INLINE void repeat_axes(const ns_lattice *lattice, int64_t points, xyz_rule *rule) {
    rule->cell = lattice->rule;
    const ns_axis *axes = lattice->axes;
    for (int64_t i = 0; i < 3 * ns_min(points, BLOCK); i += 3) {
        for (int64_t d = 0; d < 3; d++) {
            if (rule->cell.type == NS_F32) {
                rule->origin.floats[i + d] = (float)axes[d].origin.floating;
                rule->size.floats[i + d] = (float)axes[d].size;
            } else {
                rule->origin.doubles[i + d] = axes[d].origin.floating;
                rule->size.doubles[i + d] = axes[d].size;
            }
        }
    }
}

NS_INLINE void find_xyz_cells(const xyz_rule *rule, const void *points, int64_t count,
                              int32_t *cells) {
    bool down = rule->cell.rounding == NS_FLOOR;
    if (rule->cell.type == NS_F32) {
        for (int64_t i = 0; i < 3 * count; i++) {
            float cell =
                (((const float *)points)[i] - rule->origin.floats[i]) / rule->size.floats[i];
            cells[i] = (int32_t)(down ? floorf(cell) : rintf(cell));
        }
    } else {
        for (int64_t i = 0; i < 3 * count; i++) {
            double cell =
                (((const double *)points)[i] - rule->origin.doubles[i]) / rule->size.doubles[i];
            cells[i] = (int32_t)(down ? floor(cell) : rint(cell));
        }
    }
}

NS_INLINE void number_xyz(const voxel_job *job, int64_t begin, int64_t end) {
    ns_axis x = job->lattice.axes[0], y = job->lattice.axes[1], z = job->lattice.axes[2];
    int32_t cells[3 * BLOCK] = {0};
    xyz_rule rule;
    repeat_axes(&job->lattice, end - begin, &rule);
    for (int64_t row = begin; row < end; row += BLOCK) {
        const char *points = (const char *)job->pos.data + row * 3 * ns_type_bytes(job->pos.type);
        int64_t count = ns_min(BLOCK, end - row), *ids = job->out + row;
        find_xyz_cells(&rule, points, count, cells);
        for (int64_t i = 0; i < count; i++) {
            ids[i] = (cells[3 * i] - x.first) + (cells[3 * i + 1] - y.first) * y.stride +
                     (cells[3 * i + 2] - z.first) * z.stride;
        }
    }
}

NS_TASK(number_cells, voxel_job) {
    if (is_small_xyz(job)) {
        number_xyz(job, begin, end);
    } else if (job->pos.type == NS_F32) {
        number_points(job, NS_F32, begin, end);
    } else {
        number_points(job, job->pos.type, begin, end);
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

/* For a grid with more cells than int64 can number. It numbers only the occupied cells, adding one
 * axis at a time. */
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
        NS_TRY(ns_compress(context, fold.ids, count, cells));
        ns_for(context, count, list_cells, &job);
        NS_TRY(ns_compress(context, job.out, count, &fold.distinct));
        NS_TRY(ns_multiply_cells(context, cells, fold.distinct));
        ns_for(context, count, append_ranks, &fold);
    }
    context->release(context, job.out);
    return NS_OK;
}

NS_TASK(coords_of_points, voxel_job) {
    ns_matrix pos = job->pos;
    for (int64_t voxel = begin; voxel < end; voxel++) {
        for (int64_t d = 0; d < pos.columns; d++) {
            job->out[voxel * pos.columns + d] = cell_at(job, pos.type, job->notes[voxel], d);
        }
    }
}

/* The cells ascend, so only the first of each line along x needs a division. */
NS_INLINE void decode_cells(const voxel_job *job, int64_t columns, int64_t begin, int64_t end) {
    const ns_axis *axes = job->lattice.axes;
    int64_t first = axes[0].first, length = axes[0].last - first + 1, line = -length;
    for (int64_t voxel = begin; voxel < end; voxel++) {
        int64_t cell = job->notes[voxel], *coords = job->out + voxel * columns;
        if (cell - length < line) {
            for (int64_t d = 1; d < columns; d++) coords[d] = coords[d - columns];
        } else {
            line = cell - cell % length;
            for (int64_t d = 1, rest = cell / length; d < columns; d++) {
                int64_t cells = axes[d].last - axes[d].first + 1;
                coords[d] = axes[d].first + rest % cells;
                rest /= cells;
            }
        }
        coords[0] = first + (cell - line);
    }
}

NS_TASK(coords_of_cells, voxel_job) {
    if (job->pos.columns == 3) {
        decode_cells(job, 3, begin, end);
    } else {
        decode_cells(job, job->pos.columns, begin, end);
    }
}

ns_status ns_cpu_voxelize(ns_context *context, ns_matrix pos, int precision, const double *size,
                          ns_ints batch, ns_rounding rounding, ns_result *inverse,
                          ns_result *coords) {
    voxel_job job = {.pos = pos, .batch = batch};
    NS_RESULT(context, job.out, inverse, pos.rows);
    ns_ranking voxels = {.note = NS_NOTE_KEY};
    if (pos.rows > 0) {
        NS_TRY(measure(context, &job));
        NS_TRY(ns_plan_voxels(context, size, precision, rounding, &job.lattice));
        int64_t cells = job.lattice.cells;
        if (cells > 0) {
            ns_for(context, pos.rows, number_cells, &job);
        } else {
            NS_TRY(number_occupied_cells(context, job, &cells));
            voxels.note = NS_NOTE_LAST_POSITION;
        }
        ns_bounds bounds = {0, cells - 1};
        NS_TRY(ns_rank(context, job.out, pos.rows, bounds, job.out, &voxels));
    }
    job.notes = voxels.notes;
    NS_RESULT(context, job.out, coords, voxels.distinct);
    ns_task find_coords = voxels.note == NS_NOTE_KEY ? coords_of_cells : coords_of_points;
    if (pos.rows > 0) ns_for(context, voxels.distinct, find_coords, &job);
    return NS_OK;
}
