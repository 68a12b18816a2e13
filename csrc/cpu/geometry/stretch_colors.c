/* Stretching the contrast of each of three channels. */
#include "common/geometry.h"
#include "cpu/kernels.h"
#include "cpu/primitives/runtime.h"

/* A multiple of both 3 channels and 8 vector lanes, so that each lane stays with one channel. */
enum { LANES = 24 };

typedef struct {
    ns_matrix colors;
    double low[NS_MAX_PARTS][LANES], high[NS_MAX_PARTS][LANES], gain[LANES], lift[LANES];
    void *out;
} contrast_job;

NS_INLINE void bound(contrast_job *job, ns_type type, int64_t begin, int64_t end, int part) {
    double low[LANES], high[LANES];
    for (int lane = 0; lane < LANES; lane++) low[lane] = INFINITY, high[lane] = -INFINITY;
    for (int64_t first = 3 * begin; first < 3 * end; first += LANES) {
        for (int64_t lane = 0; lane < ns_min(LANES, 3 * end - first); lane++) {
            double value = ns_load_float(job->colors.data, type, first + lane);
            /* Turns an infinity into NaN, which the comparisons below ignore. */
            value += value - value;
            low[lane] = value < low[lane] ? value : low[lane];
            high[lane] = value > high[lane] ? value : high[lane];
        }
    }
    memcpy(job->low[part], low, sizeof low);
    memcpy(job->high[part], high, sizeof high);
}

NS_TASK(find_bounds, contrast_job) {
    if (job->colors.type == NS_F32) {
        bound(job, NS_F32, begin, end, part);
    } else {
        bound(job, job->colors.type, begin, end, part);
    }
}

NS_INLINE void stretch(const contrast_job *job, ns_type type, int64_t begin, int64_t end) {
    const void *colors = job->colors.data;
    void *out = job->out;
    for (int64_t first = 3 * begin; first < 3 * end; first += LANES) {
        for (int64_t lane = 0; lane < ns_min(LANES, 3 * end - first); lane++) {
            double value =
                ns_load_float(colors, type, first + lane) * job->gain[lane] + job->lift[lane];
            if (type == NS_F32) {
                ((float *)out)[first + lane] = ns_one_nan((float)value);
            } else {
                ns_store_float(out, type, first + lane, value);
            }
        }
    }
}

NS_TASK(stretch_rows, contrast_job) {
    if (job->colors.type == NS_F32) {
        stretch(job, NS_F32, begin, end);
    } else {
        stretch(job, job->colors.type, begin, end);
    }
}

ns_status ns_cpu_stretch_colors(ns_context *context, ns_matrix colors, double blend,
                                ns_result *out) {
    contrast_job job = {.colors = colors};
    NS_RESULT(context, job.out, out, colors.rows);
    int parts = ns_parts(context, 3 * colors.rows);
    ns_split(context, parts, colors.rows, find_bounds, &job);
    for (int channel = 0; channel < 3; channel++) {
        double low = INFINITY, high = -INFINITY;
        for (int part = 0; part < parts; part++) {
            for (int lane = channel; lane < LANES; lane += 3) {
                low = fmin(low, job.low[part][lane]);
                high = fmax(high, job.high[part][lane]);
            }
        }
        ns_contrast contrast = ns_contrast_of(low, high, blend);
        for (int lane = channel; lane < LANES; lane += 3) {
            job.gain[lane] = contrast.gain;
            job.lift[lane] = contrast.lift;
        }
    }
    ns_split(context, parts, colors.rows, stretch_rows, &job);
    return NS_OK;
}
