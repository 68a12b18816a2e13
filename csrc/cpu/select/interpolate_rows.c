/* The mean of each target's neighbouring rows, weighted by inverse squared distance. */
#include "common/interpolation.h"
#include "cpu/kernels.h"
#include "cpu/primitives/scan.h"
#include "cpu/primitives/vector_floats.h"

enum { TILE = 256, TARGETS_AHEAD = 4, MOST_BYTES_AHEAD = 256 };

typedef struct {
    ns_matrix src, squares;
    const int64_t *index;
    void *out, *shares;
} interpolation_job;

NS_INLINE void fetch_neighbors(const interpolation_job *job, ns_type type, int64_t target) {
    int64_t k = job->squares.columns, bytes = job->src.columns * ns_type_bytes(type);
    for (int64_t cell = target * k; cell < (target + 1) * k; cell++) {
        const char *row = (const char *)job->src.data + ns_max(job->index[cell], 0) * bytes;
        for (int64_t i = 0; i < ns_min(bytes, MOST_BYTES_AHEAD); i += NS_CACHE_LINE)
            __builtin_prefetch(row + i);
    }
}

/* ns_rounded without a branch, for a product of two values of that type. */
NS_INLINE double round_term(double term, ns_type type) {
    if (type == NS_F32 || type == NS_F64) return term;
    uint32_t bits = ns_bits_of_float((float)term);
    if (type == NS_BF16) return ns_float_of((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
    /* Adding 2^13 times its power of two leaves a value with float16's digits. */
    float size = fabsf((float)term), power = ns_float_of(bits & 0x7f800000);
    power = power > 0x1p-14F ? power : 0x1p-14F;
    power = power < 0x1p16F ? power : 0x1p16F;
    float rounded = (size + power * 0x1p13F) - power * 0x1p13F;
    /* Scaling up and down turns what is beyond float16 into infinity. */
    return copysignf(rounded * 0x1p112F * 0x1p-112F, (float)term);
}

/* ns_interpolated for `count` columns side by side, where the neighbours make one run. */
NS_INLINE void interpolate_tile(const interpolation_job *job, ns_type type, int64_t target,
                                int64_t first, int64_t count) {
    int64_t k = job->squares.columns, columns = job->src.columns;
    double sums[TILE];
    bool is_empty = true;
    for (int64_t cell = target * k; cell < (target + 1) * k; cell++) {
        if (job->index[cell] < 0) continue;
        int64_t start = job->index[cell] * columns + first;
        double share = ns_read_float(job->shares, type, cell);
        for (int64_t c = 0; c < count; c++) {
            double value = ns_read_float(job->src.data, type, start + c);
            double term = round_term(ns_weighted_term(value, share, type), type);
            sums[c] = (is_empty ? 0 : sums[c]) + term;
        }
        is_empty = false;
    }
    for (int64_t c = 0; c < count; c++)
        ns_write_float(job->out, type, target * columns + first + c, is_empty ? 0 : sums[c]);
}

NS_INLINE void interpolate_range(interpolation_job job, ns_type type, int64_t begin, int64_t end) {
    int64_t k = job.squares.columns, columns = job.src.columns;
    for (int64_t target = begin; target < end; target++)
        ns_store_shares(job.index, job.squares, target, job.shares, type);
    for (int64_t target = begin; target < end && k <= NS_SUM_RUN; target++) {
        fetch_neighbors(&job, type, ns_min(target + TARGETS_AHEAD, end - 1));
        for (int64_t first = 0; first < columns; first += TILE)
            interpolate_tile(&job, type, target, first, ns_min(TILE, columns - first));
    }
    for (int64_t i = begin * columns; i < end * columns && k > NS_SUM_RUN; i++) {
        double value = ns_interpolated(job.src, job.index, job.shares, k, i / columns, i % columns);
        ns_store_float(job.out, type, i, value);
    }
}

NS_TASK(interpolate_targets, interpolation_job) {
    NS_WITH_FLOAT_TYPE(type, job->src.type, interpolate_range(*job, type, begin, end));
}

ns_status ns_cpu_interpolate_rows(ns_context *context, ns_matrix src, ns_ints index,
                                  ns_matrix squares, ns_result *out, ns_result *shares) {
    if (ns_bounds_of(context, index.data, index.count).high >= src.rows) {
        int64_t at = 0;
        while (index.data[at] < src.rows) at++;
        return ns_fail_index(context, index.name, at, index.data[at], src.rows);
    }
    interpolation_job job = {.src = src, .squares = squares, .index = index.data};
    NS_RESULT(context, job.out, out, squares.rows);
    NS_RESULT(context, job.shares, shares, squares.rows);
    int parts = ns_parts(context, index.count * (1 + src.columns / 8));
    ns_split(context, parts, squares.rows, interpolate_targets, &job);
    return NS_OK;
}
