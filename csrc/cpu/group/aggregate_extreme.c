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

/* Floats of 16 and 32 bits have keys as short as themselves. Both are worked on in the leading bits
 * of a word. */
NS_INLINE uint32_t load_word(const void *data, ns_type type, int64_t i) {
    return type == NS_F32 ? ((const uint32_t *)data)[i]
                          : (uint32_t)((const uint16_t *)data)[i] << 16;
}

NS_INLINE void store_word(void *data, ns_type type, int64_t i, uint32_t word) {
    ns_store_integer(data, type, i, type == NS_F32 ? word : word >> 16);
}

NS_INLINE uint32_t infinity_of(ns_type type) { return type == NS_F16 ? 0x7c000000 : 0x7f800000; }

/* As ns_extreme_key. No member's key is 0. */
NS_INLINE uint32_t short_key(uint32_t bits, ns_type type, uint32_t flip) {
    uint32_t key = bits ^ ((uint32_t)((int32_t)bits >> 31) | 0x80000000) ^ flip;
    return key | -(uint32_t)((int32_t)(bits & 0x7fffffff) > (int32_t)infinity_of(type));
}

/* As ns_store_extreme, for the keys in [begin, end) of `out`. */
NS_INLINE void decode_keys(void *out, ns_type type, uint32_t flip, int64_t begin, int64_t end) {
    const uint32_t nan_key = type == NS_F32 ? UINT32_MAX : 0xffff0000;
    const uint32_t nan = infinity_of(type) | infinity_of(type) >> 1;
    for (int64_t i = begin; i < end; i++) {
        uint32_t key = load_word(out, type, i), bits = key ^ flip;
        bits ^= (uint32_t)((int32_t)~bits >> 31) | 0x80000000;
        store_word(out, type, i, key == nan_key ? nan : key == 0 ? 0 : bits);
    }
}

NS_INLINE uint32_t larger(uint32_t a, uint32_t b) { return a > b ? a : b; }

NS_INLINE void keep_larger(void *keys, ns_type type, int64_t i, uint32_t key) {
    store_word(keys, type, i, larger(load_word(keys, type, i), key));
}

/* For up to three columns. The batch's keys are made first, which vectorises. */
NS_INLINE void compare_narrow_rows(const ns_members *members, const char *src, ns_type type,
                                   uint32_t flip, int64_t columns, uint32_t *keys, char *out) {
    int64_t bytes = columns * ns_type_bytes(type);
    for (int64_t j = 0; j < members->count; j++) {
        const char *row = src + members->rows[j] * bytes;
        ns_read_ahead(row, 1);
        if (type == NS_F32) {
            memcpy(keys + j * columns, row, (size_t)bytes);
        } else {
            for (int64_t c = 0; c < columns; c++) keys[j * columns + c] = load_word(row, type, c);
        }
    }
    for (int64_t i = 0; i < members->count * columns; i++) keys[i] = short_key(keys[i], type, flip);
    if (members->share_a_group) {
        for (int64_t c = 0; c < columns; c++) {
            uint32_t most = 0;
            for (int64_t j = 0; j < members->count; j++) most = larger(most, keys[j * columns + c]);
            keep_larger(out + members->groups[0] * bytes, type, c, most);
        }
        return;
    }
    NS_FOR_GROUPS(j, group, *members) {
        __builtin_prefetch(out + NS_GROUP_AHEAD(j) * bytes, 1);
        for (int64_t c = 0; c < columns; c++)
            keep_larger(out + group * bytes, type, c, keys[j * columns + c]);
    }
}

NS_INLINE void compare_wide_rows(const ns_members *members, const char *restrict src, ns_type type,
                                 uint32_t flip, int64_t columns, char *restrict out) {
    int64_t bytes = columns * ns_type_bytes(type);
    NS_FOR_GROUPS(j, group, *members) {
        __builtin_prefetch(out + NS_GROUP_AHEAD(j) * bytes, 1);
        const char *row = src + NS_ROW(j) * bytes;
        char *best = out + group * bytes;
        for (int64_t c = 0; c < columns; c++)
            keep_larger(best, type, c, short_key(load_word(row, type, c), type, flip));
    }
}

NS_INLINE uint32_t flip_of(const ns_aggregation *job) {
    return job->reduction == NS_MIN ? UINT32_MAX : 0;
}

/* The keys are kept in the result itself, or in a slice's table. */
NS_INLINE void find_by_short_keys(ns_aggregation *job, int64_t begin, int64_t end, int part,
                                  ns_type type) {
    const char *src = job->src.data;
    char *out = ns_table_of(&job->plan, part, job->out);
    uint32_t flip = flip_of(job), keys[3 * NS_SCATTER_BLOCK] = {0};
    int64_t columns = job->src.columns, bytes = columns * ns_type_bytes(type);
    memset(out + begin * bytes, 0, (size_t)((end - begin) * bytes));
    NS_FOR_BATCHES(members, &job->plan, begin, end, part) {
        if (columns == 1) {
            compare_narrow_rows(&members, src, type, flip, 1, keys, out);
        } else if (columns == 3) {
            compare_narrow_rows(&members, src, type, flip, 3, keys, out);
        } else {
            compare_wide_rows(&members, src, type, flip, columns, out);
        }
    }
    if (!job->plan.slices.count) decode_keys(out, type, flip, begin * columns, end * columns);
}

NS_TASK(short_key_span, ns_aggregation) {
    if (job->src.type == NS_F32)
        find_by_short_keys(job, begin, end, part, NS_F32);
    else if (job->src.type == NS_F16)
        find_by_short_keys(job, begin, end, part, NS_F16);
    else
        find_by_short_keys(job, begin, end, part, NS_BF16);
}

static inline void merge_32_bits(void *merged, void *table, int64_t i) {
    keep_larger(merged, NS_F32, i, load_word(table, NS_F32, i));
}

static inline void merge_16_bits(void *merged, void *table, int64_t i) {
    keep_larger(merged, NS_F16, i, load_word(table, NS_F16, i));
}

NS_TASK(merge_short_keys, ns_aggregation) {
    if (job->src.type == NS_F32) {
        ns_merge_tables(&job->plan, job->out, begin, end, sizeof(uint32_t), merge_32_bits);
    } else {
        ns_merge_tables(&job->plan, job->out, begin, end, sizeof(uint16_t), merge_16_bits);
    }
    decode_keys(job->out, job->src.type, flip_of(job), begin, end);
}

ns_status ns_find_extremes(ns_context *context, ns_aggregation *job) {
    ns_type type = job->src.type;
    int64_t columns = job->src.columns, row_bytes = columns * ns_type_bytes(type);
    if (!ns_is_float(type) || type == NS_F64)
        return ns_accumulate(context, job, 1 + columns, extreme_span);
    NS_TRY(ns_presort_rows(context, job, row_bytes));
    NS_TRY(ns_slice_input(context, &job->plan, row_bytes));
    ns_run_scatter(context, &job->plan, short_key_span, job);
    if (job->plan.slices.count) ns_for(context, job->plan.groups * columns, merge_short_keys, job);
    return NS_OK;
}
