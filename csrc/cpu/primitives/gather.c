#include "cpu/primitives/gather.h"

#include "cpu/kernels.h"
#include "cpu/primitives/scan.h"

enum { BLOCK = 2048, PREFETCH_DISTANCE = 48, BYTES_WORTH_A_MEMCPY = 192 };

NS_INLINE void fetch_row(const char *row, int64_t row_bytes, int64_t piece) {
    __builtin_prefetch(row);
    if (piece > 32) __builtin_prefetch(row + NS_CACHE_LINE);
    if (piece > 8) __builtin_prefetch(row + row_bytes - 1);
}

NS_INLINE void copy_in_pieces(char *out, const char *src, int64_t row_bytes, int64_t stride,
                              const int64_t *idx, int64_t count, int64_t piece) {
    int64_t lead = ns_min(piece > 16 ? PREFETCH_DISTANCE / 2 : PREFETCH_DISTANCE, count), i = 0;
    for (int64_t j = 0; j < lead; j++) fetch_row(src + idx[j] * stride, row_bytes, piece);
    for (; i < count - lead; i++, out += row_bytes) {
        fetch_row(src + idx[i + lead] * stride, row_bytes, piece);
        if (piece > 4) ns_read_ahead(out, piece > 32 ? 128 : 1);
        ns_copy_row(out, src + idx[i] * stride, row_bytes, piece);
    }
    for (; i < count; i++, out += row_bytes)
        ns_copy_row(out, src + idx[i] * stride, row_bytes, piece);
}

void ns_copy_rows(void *out, const void *src, int64_t row_bytes, int64_t stride, const int64_t *idx,
                  int64_t count) {
    NS_IN_PIECES(row_bytes, piece, copy_in_pieces(out, src, row_bytes, stride, idx, count, piece));
}

typedef struct {
    const ns_table *tables;
    int table_count;
    const int64_t *idx;
    char **outs;
} rows_job;

/* Crops keep long runs of consecutive rows. They are found once a block, for all the tables. */
NS_TASK(gather_blocks, rows_job) {
    for (int64_t first = begin; first < end; first += BLOCK) {
        const int64_t *idx = job->idx + first;
        int count = (int)ns_min(BLOCK, end - first), starts[BLOCK + 1], runs = 1;
        starts[0] = 0;
        for (int i = 1; i < count; i++) {
            starts[runs] = i;
            runs += idx[i] != idx[i - 1] + 1;
        }
        starts[runs] = count;
        for (int t = 0; t < job->table_count; t++) {
            const char *src = job->tables[t].data;
            int64_t bytes = job->tables[t].row_bytes, stride = job->tables[t].stride;
            char *out = job->outs[t] + first * bytes;
            if (stride != bytes || count < 6 * runs ||
                count * bytes / runs < BYTES_WORTH_A_MEMCPY) {
                ns_copy_rows(out, src, bytes, stride, idx, count);
                continue;
            }
            for (int r = 0; r < runs; r++) {
                memcpy(out + starts[r] * bytes, src + idx[starts[r]] * bytes,
                       (size_t)((starts[r + 1] - starts[r]) * bytes));
            }
        }
    }
}

ns_status ns_cpu_gather_rows(ns_context *context, const ns_table *tables, int table_count,
                             int64_t rows, ns_ints idx) {
    NS_TRY(ns_check_indices(context, idx, rows, NULL));
    rows_job job = {.tables = tables, .table_count = table_count, .idx = idx.data};
    NS_SCRATCH(context, job.outs, table_count);
    int64_t work = 0;
    for (int t = 0; t < table_count; t++) {
        NS_RESULT(context, job.outs[t], tables[t].out, idx.count);
        work += idx.count * (1 + tables[t].row_bytes / 16);
    }
    ns_split(context, ns_parts(context, work), idx.count, gather_blocks, &job);
    return NS_OK;
}

typedef struct {
    const int64_t *pointers, *values, *idx, *packed;
    int64_t value_count;
    int64_t *out;
    bool malformed[NS_MAX_PARTS];
} segments_job;

NS_INLINE bool is_segment(const int64_t *ends, int64_t values) {
    return ends[0] >= 0 && ends[0] <= ends[1] && ends[1] <= values;
}

NS_TASK(measure_segments, segments_job) {
    for (int64_t i = begin; i < end; i++) {
        const int64_t *ends = job->pointers + job->idx[i];
        if (!is_segment(ends, job->value_count)) {
            job->malformed[part] = true;
            return;
        }
        job->out[i] = ends[1] - ends[0];
    }
}

ns_status ns_pack_segments(ns_context *context, ns_ints pointers, int64_t values, ns_ints idx,
                           int64_t *packed) {
    segments_job job = {
        .pointers = pointers.data, .idx = idx.data, .value_count = values, .out = packed};
    ns_for(context, idx.count, measure_segments, &job);
    for (int part = 0; part < NS_MAX_PARTS; part++) {
        if (!job.malformed[part]) continue;
        const int64_t *segment = idx.data;
        while (is_segment(pointers.data + *segment, values)) segment++;
        const int64_t *ends = pointers.data + *segment;
        return ns_fail_segment(context, pointers.name, *segment, ends[0], ends[1], values);
    }
    packed[idx.count] = ns_prefix_sum(context, packed, idx.count);
    return NS_OK;
}

NS_TASK(fill_segments, segments_job) {
    for (int64_t i = begin; i < end; i++) {
        int64_t first = job->pointers[job->idx[i]], size = job->packed[i + 1] - job->packed[i];
        int64_t *out = job->out + job->packed[i];
        if (job->values) {
            __builtin_prefetch(job->values + job->pointers[job->idx[ns_min(i + 4, end - 1)]]);
            memcpy(out, job->values + first, (size_t)size * sizeof *out);
        } else {
            for (int64_t j = 0; j < size; j++) out[j] = first + j;
        }
    }
}

void ns_copy_segments(ns_context *context, const int64_t *pointers, const int64_t *values,
                      ns_ints idx, const int64_t *packed, int64_t *out) {
    segments_job job = {
        .pointers = pointers, .values = values, .idx = idx.data, .packed = packed, .out = out};
    ns_share_groups(context, packed[idx.count], idx.count, fill_segments, &job);
}

ns_status ns_cpu_gather_segments(ns_context *context, ns_ints pointers, int64_t values, ns_ints idx,
                                 ns_result *new_pointers, ns_result *positions) {
    NS_TRY(ns_check_indices(context, idx, pointers.count - 1, NULL));
    int64_t *packed, *out;
    NS_RESULT(context, packed, new_pointers, idx.count + 1);
    NS_TRY(ns_pack_segments(context, pointers, values, idx, packed));
    NS_RESULT(context, out, positions, packed[idx.count]);
    ns_copy_segments(context, pointers.data, NULL, idx, packed, out);
    return NS_OK;
}

NS_TASK(fill_owners, segments_job) {
    int64_t *out = job->out;
    for (int64_t segment = begin; segment < end; segment++) {
        int64_t stop = job->pointers[segment + 1];
        for (int64_t i = job->pointers[segment]; i < stop; i++) out[i] = segment;
    }
}

ns_status ns_cpu_segment_owners(ns_context *context, ns_ints pointers, int64_t values, bool trusted,
                                ns_result *owners) {
    (void)trusted; /* The check is cheap here, and guards the writes. */
    int64_t segments = pointers.count - 1;
    if (pointers.data[0] != 0 || pointers.data[segments] != values) {
        return ns_fail_ends(context, pointers.name, pointers.data[0], pointers.data[segments],
                            values);
    }
    for (int64_t segment = 0; segment < segments; segment++) {
        const int64_t *ends = pointers.data + segment;
        if (is_segment(ends, values)) continue;
        return ns_fail_segment(context, pointers.name, segment, ends[0], ends[1], values);
    }
    segments_job job = {.pointers = pointers.data};
    NS_RESULT(context, job.out, owners, values);
    ns_share_groups(context, values, segments, fill_owners, &job);
    return NS_OK;
}
