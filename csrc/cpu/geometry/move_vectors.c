/* Applying several rotations, scalings and flips in one pass over each array. */
#include "common/geometry.h"
#include "cpu/kernels.h"
#include "cpu/primitives/runtime.h"

typedef struct {
    ns_vectors vectors;
    ns_moves moves;
    void *out;
    bool is_finite[NS_MAX_PARTS];
} move_job;

enum { BLOCK = 256 };

/* The usual case. Taking the moves one at a time over a block in the cache lets each vectorise. */
NS_INLINE bool move_positions(float *restrict out, const float *restrict rows, int count,
                              const ns_moves *moves) {
    float x[BLOCK], y[BLOCK], z[BLOCK];
    int stray = 0;
    for (int i = 0; i < 3 * count; i++) stray |= rows[i] - rows[i] != 0;
    for (int64_t i = 0; i < count; i++)
        x[i] = rows[3 * i], y[i] = rows[3 * i + 1], z[i] = rows[3 * i + 2];
    for (int step = 0; step < moves->count; step++) {
        ns_move move = moves->steps[step];
        for (int i = 0; i < count; i++) {
            ns_vector v = ns_moved((ns_vector){x[i], y[i], z[i]}, &move, false, NS_F32);
            x[i] = (float)v.x, y[i] = (float)v.y, z[i] = (float)v.z;
        }
    }
    for (int64_t i = 0; i < count; i++) {
        out[3 * i] = ns_one_nan(x[i]);
        out[3 * i + 1] = ns_one_nan(y[i]);
        out[3 * i + 2] = ns_one_nan(z[i]);
    }
    return !stray;
}

NS_TASK(move_rows, move_job) {
    ns_matrix rows = job->vectors.rows;
    ns_vector_kind kind = job->vectors.kind;
    bool is_finite = true;
    if (rows.type == NS_F32 && kind == NS_POSITIONS) {
        for (int64_t i = begin; i < end; i += BLOCK) {
            is_finite &= move_positions((float *)job->out + 3 * i, (const float *)rows.data + 3 * i,
                                        (int)ns_min(BLOCK, end - i), &job->moves);
        }
    } else if (rows.type == NS_F32) {
        for (int64_t i = begin; i < end; i++) {
            ns_move_row(job->out, rows.data, NS_F32, kind, i, &job->moves);
        }
    } else {
        for (int64_t i = begin; i < end; i++) {
            is_finite &= ns_move_row(job->out, rows.data, rows.type, kind, i, &job->moves);
        }
    }
    job->is_finite[part] = is_finite;
}

static ns_status fail_at_first(ns_context *context, ns_matrix pos) {
    int64_t i = 0;
    while (i + 1 < 3 * pos.rows && ns_is_finite(ns_load_float(pos.data, pos.type, i))) i++;
    return ns_fail_coordinate(context, i / 3, ns_load_float(pos.data, pos.type, i));
}

ns_status ns_cpu_move_vectors(ns_context *context, const ns_vectors *arrays, int count,
                              ns_moves moves) {
    for (int i = 0; i < count; i++) {
        move_job job = {.vectors = arrays[i], .moves = moves};
        ns_matrix rows = arrays[i].rows;
        NS_RESULT(context, job.out, arrays[i].out, rows.rows);
        int parts = ns_parts(context, rows.rows * rows.columns);
        ns_split(context, parts, rows.rows, move_rows, &job);
        for (int part = 0; part < parts && arrays[i].kind == NS_POSITIONS; part++) {
            if (!job.is_finite[part]) return fail_at_first(context, rows);
        }
    }
    return NS_OK;
}
