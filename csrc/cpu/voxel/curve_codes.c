/* The positions of cells along space-filling curves. */
#include "common/curves.h"
#include "cpu/kernels.h"
#include "cpu/primitives/scan.h"

enum { BLOCK = 256 };

typedef struct {
    const int64_t *cells, *batch;
    ns_curves curves;
    int64_t count, *codes;
    bool has_stray[NS_MAX_PARTS];
} curve_job;

/* With an array for each axis, a round of the transposition takes 16 cells in one vector. */
typedef struct {
    uint16_t x[BLOCK], y[BLOCK], z[BLOCK];
} cell_block;

NS_INLINE void encode_block(const cell_block *cells, ns_curve curve, int depth, int64_t count,
                            int64_t *codes) {
    cell_block own = *cells;
    if (ns_swaps_axes(curve)) {
        memcpy(own.x, cells->y, sizeof own.x);
        memcpy(own.y, cells->x, sizeof own.y);
    }
    if (!ns_is_hilbert(curve)) {
        for (int64_t i = 0; i < count; i++) {
            codes[i] = (int64_t)ns_curve_code(own.x[i], own.y[i], own.z[i], false);
        }
        return;
    }
    for (uint16_t level = (uint16_t)(1 << (depth - 1)); level > 1; level >>= 1) {
        for (int i = 0; i < BLOCK; i++) ns_hilbert_round(&own.x[i], &own.y[i], &own.z[i], level);
    }
    for (int64_t i = 0; i < count; i++) {
        codes[i] = (int64_t)ns_curve_code(own.x[i], own.y[i], own.z[i], true);
    }
}

NS_TASK(encode_cells, curve_job) {
    int depth = job->curves.depth;
    uint64_t used_bits = 0;
    cell_block block = {0};
    for (int64_t first = begin; first < end; first += BLOCK) {
        const int64_t *cells = job->cells + 3 * first, count = ns_min(BLOCK, end - first);
        for (int64_t i = 0; i < count; i++) {
            block.x[i] = (uint16_t)cells[3 * i];
            block.y[i] = (uint16_t)cells[3 * i + 1];
            block.z[i] = (uint16_t)cells[3 * i + 2];
        }
        for (int64_t i = 0; i < 3 * count; i++) used_bits |= (uint64_t)cells[i];
        for (int nth = 0; nth < job->curves.count; nth++) {
            int64_t *codes = job->codes + nth * job->count + first;
            encode_block(&block, job->curves.kinds[nth], depth, count, codes);
            if (!job->batch) continue;
            const int64_t *batch = job->batch + first;
            for (int64_t i = 0; i < count; i++) {
                codes[i] |= (int64_t)((uint64_t)batch[i] << 3 * depth);
            }
        }
    }
    job->has_stray[part] = used_bits >> depth != 0;
}

ns_status ns_cpu_curve_codes(ns_context *context, ns_ints cells, ns_ints batch, ns_curves curves,
                             ns_result *codes) {
    curve_job job = {
        .cells = cells.data, .batch = batch.data, .curves = curves, .count = cells.count / 3};
    NS_RESULT(context, job.codes, codes, job.count);
    ns_split(context, ns_parts(context, job.count * curves.count), job.count, encode_cells, &job);
    for (int part = 0; part < NS_MAX_PARTS; part++) {
        if (!job.has_stray[part]) continue;
        int64_t at = 0;
        while (ns_within(cells.data[at], (int64_t)1 << curves.depth)) at++;
        return ns_fail_cell(context, at, cells.data[at], curves.depth);
    }
    if (!batch.data) return NS_OK;
    return ns_check_indices(context, batch, ns_batch_limit(curves.depth), NULL);
}
