#include "cpu/group/aggregate_extreme.h"

#include "cpu/primitives/thread_tables.h"

NS_INLINE void find_extremes(ns_aggregation *job, int64_t begin, int64_t end, int part,
                             ns_type type, int64_t columns) {
    const int64_t width = 1 + columns;
    const void *src = job->src.data;
    ns_reduction reduction = job->reduction;
    ns_total *span = ns_clear_span(job, end - begin, width, part);
    NS_FOR_BATCHES(members, &job->plan, begin, end, part) NS_FOR_GROUPS(j, group, members) {
        __builtin_prefetch(span + (NS_GROUP_AHEAD(j) - begin) * width, 1);
        int64_t i = NS_ROW(j);
        ns_total *best = span + (group - begin) * width;
        best->bits = 1;
        for (int64_t c = 0; c < columns; c++) {
            uint64_t key = ns_extreme_key(src, type, i * columns + c, reduction);
            best[1 + c].bits = key > best[1 + c].bits ? key : best[1 + c].bits;
        }
    }
    for (int64_t group = begin; group < end; group++, span += width) {
        for (int64_t c = 0; c < columns; c++) {
            ns_store_extreme(job->out, type, group * columns + c, reduction, span[1 + c].bits,
                             (int64_t)span->bits);
        }
    }
}

NS_TASK(extreme_span, ns_aggregation) {
    find_extremes(job, begin, end, part, job->src.type, job->src.columns);
}

/* ns_extreme_key and ns_store_extreme for float32, in half the bits. No member's key is 0. */
NS_INLINE uint32_t float32_key(uint32_t bits, uint32_t flip) {
    uint32_t key = bits ^ ((uint32_t)((int32_t)bits >> 31) | 0x80000000) ^ flip;
    return key | -(uint32_t)((int32_t)(bits & 0x7fffffff) > 0x7f800000);
}

NS_INLINE uint32_t float32_of_key(uint32_t key, uint32_t flip) {
    uint32_t bits = key ^ flip;
    bits ^= (uint32_t)((int32_t)~bits >> 31) | 0x80000000;
    return key == UINT32_MAX ? 0x7fc00000 : key == 0 ? 0 : bits;
}

NS_INLINE uint32_t larger(uint32_t a, uint32_t b) { return a > b ? a : b; }

/* For up to three columns. The batch's keys are made first, which vectorises. */
NS_INLINE void compare_narrow_rows(const ns_members *members, const uint32_t *src, uint32_t flip,
                                   int64_t columns, uint32_t *keys, uint32_t *out) {
    for (int64_t j = 0; j < members->count; j++) {
        ns_read_ahead(src + members->rows[j] * columns, 1);
        memcpy(keys + j * columns, src + members->rows[j] * columns, (size_t)columns * sizeof *src);
    }
    for (int64_t i = 0; i < members->count * columns; i++) keys[i] = float32_key(keys[i], flip);
    if (members->share_a_group) {
        for (int64_t c = 0; c < columns; c++) {
            uint32_t *best = out + members->groups[0] * columns + c, most = *best;
            for (int64_t j = 0; j < members->count; j++) most = larger(most, keys[j * columns + c]);
            *best = most;
        }
        return;
    }
    NS_FOR_GROUPS(j, group, *members) {
        __builtin_prefetch(out + NS_GROUP_AHEAD(j) * columns, 1);
        uint32_t *best = out + group * columns;
        for (int64_t c = 0; c < columns; c++) best[c] = larger(best[c], keys[j * columns + c]);
    }
}

NS_INLINE void compare_wide_rows(const ns_members *members, const uint32_t *restrict src,
                                 uint32_t flip, int64_t columns, uint32_t *restrict out) {
    NS_FOR_GROUPS(j, group, *members) {
        __builtin_prefetch(out + NS_GROUP_AHEAD(j) * columns, 1);
        const uint32_t *row = src + NS_ROW(j) * columns;
        uint32_t *best = out + group * columns;
        for (int64_t c = 0; c < columns; c++) best[c] = larger(best[c], float32_key(row[c], flip));
    }
}

NS_INLINE uint32_t flip_of(const ns_aggregation *job) {
    return job->reduction == NS_MIN ? UINT32_MAX : 0;
}

/* The keys are kept in the result itself, or in a slice's table. */
NS_TASK(float32_extreme_span, ns_aggregation) {
    const uint32_t *src = job->src.data, flip = flip_of(job);
    uint32_t *out = ns_table_of(&job->plan, part, job->out), keys[3 * NS_SCATTER_BLOCK] = {0};
    int64_t columns = job->src.columns;
    memset(out + begin * columns, 0, (size_t)((end - begin) * columns) * sizeof *out);
    NS_FOR_BATCHES(members, &job->plan, begin, end, part) {
        if (columns == 1) {
            compare_narrow_rows(&members, src, flip, 1, keys, out);
        } else if (columns == 3) {
            compare_narrow_rows(&members, src, flip, 3, keys, out);
        } else {
            compare_wide_rows(&members, src, flip, columns, out);
        }
    }
    if (job->plan.slices.count) return;
    for (int64_t i = begin * columns; i < end * columns; i++) out[i] = float32_of_key(out[i], flip);
}

static inline void keep_larger(void *merged, void *table, int64_t i) {
    ((uint32_t *)merged)[i] = larger(((uint32_t *)merged)[i], ((uint32_t *)table)[i]);
}

NS_TASK(merge_float32_extremes, ns_aggregation) {
    uint32_t *out = job->out, flip = flip_of(job);
    ns_merge_tables(&job->plan, out, begin, end, sizeof *out, keep_larger);
    for (int64_t i = begin; i < end; i++) out[i] = float32_of_key(out[i], flip);
}

ns_status ns_find_extremes(ns_context *context, ns_aggregation *job) {
    int64_t columns = job->src.columns;
    if (job->src.type != NS_F32) return ns_accumulate(context, job, 1 + columns, extreme_span);
    int64_t row_bytes = columns * (int64_t)sizeof(float);
    NS_TRY(ns_presort_rows(context, job, row_bytes));
    NS_TRY(ns_slice_input(context, &job->plan, row_bytes));
    ns_run_scatter(context, &job->plan, float32_extreme_span, job);
    if (job->plan.slices.count)
        ns_for(context, job->plan.groups * columns, merge_float32_extremes, job);
    return NS_OK;
}
