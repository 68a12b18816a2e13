/* Affine maps and turns of the hue. Each loop is compiled for float32 too, which vectorises. */
#include "common/row_maps.h"
#include "cpu/kernels.h"
#include "cpu/primitives/runtime.h"

/* A multiple of both 3 columns and 8 vector lanes, so that each lane stays with one column. */
enum { LANES = 24 };

typedef struct {
    ns_matrix rows;
    ns_affine map;
    double turn;
    void *out;
} map_job;

/* For a diagonal map, the rows are one flat array. */
NS_INLINE void scale_values(void *restrict out, const void *restrict rows, ns_type type,
                            ns_affine map, int64_t begin, int64_t end) {
    double gain[LANES], shift[LANES];
    for (int64_t lane = 0; lane < LANES; lane++) {
        gain[lane] = map.linear[lane % 3 * 4];
        shift[lane] = map.shift[lane % 3];
    }
    int64_t i = 3 * begin;
    for (; i + LANES <= 3 * end; i += LANES) {
        for (int64_t lane = 0; lane < LANES; lane++) {
            double value = ns_load_float(rows, type, i + lane);
            ns_store_component(out, type, i + lane,
                               ns_scaled(value, gain[lane], shift[lane], &map));
        }
    }
    for (; i < 3 * end; i++) {
        double value = ns_load_float(rows, type, i);
        ns_store_component(out, type, i, ns_scaled(value, gain[i % 3], shift[i % 3], &map));
    }
}

NS_INLINE void map_rows(void *restrict out, const void *restrict rows, ns_type type, ns_affine map,
                        int64_t begin, int64_t end) {
    if (ns_is_diagonal(&map)) {
        scale_values(out, rows, type, map, begin, end);
        return;
    }
    for (int64_t i = begin; i < end; i++) {
        ns_store_vector(out, type, 3 * i, ns_mapped(ns_load_vector(rows, type, 3 * i), &map));
    }
}

NS_TASK(map_affine, map_job) {
    if (job->rows.type == NS_F32) {
        map_rows(job->out, job->rows.data, NS_F32, job->map, begin, end);
    } else if (job->rows.type == NS_F64) {
        map_rows(job->out, job->rows.data, NS_F64, job->map, begin, end);
    } else {
        map_rows(job->out, job->rows.data, job->rows.type, job->map, begin, end);
    }
}

ns_status ns_cpu_map_affine(ns_context *context, ns_matrix rows, ns_affine map, ns_result *out) {
    map_job job = {.rows = rows, .map = map};
    NS_RESULT(context, job.out, out, rows.rows);
    ns_for(context, rows.rows, map_affine, &job);
    return NS_OK;
}

NS_INLINE void turn_rows(void *restrict out, const void *restrict rows, ns_type type, double turn,
                         int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) {
        ns_store_vector(out, type, 3 * i, ns_hue_turned(ns_load_vector(rows, type, 3 * i), turn));
    }
}

NS_TASK(turn_hue, map_job) {
    if (job->rows.type == NS_F32) {
        turn_rows(job->out, job->rows.data, NS_F32, job->turn, begin, end);
    } else {
        turn_rows(job->out, job->rows.data, job->rows.type, job->turn, begin, end);
    }
}

ns_status ns_cpu_turn_hue(ns_context *context, ns_matrix colors, double turn, ns_result *out) {
    map_job job = {.rows = colors, .turn = turn};
    NS_RESULT(context, job.out, out, colors.rows);
    ns_split(context, ns_parts(context, 3 * colors.rows), colors.rows, turn_hue, &job);
    return NS_OK;
}
