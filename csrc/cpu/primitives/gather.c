#include "cpu/primitives/gather.h"

#include "cpu/primitives/scan.h"

enum { PREFETCH_DISTANCE = 48 };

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
    const int64_t *pointers, *values, *idx, *packed;
    int64_t value_count;
    int64_t *out;
    bool malformed[NS_MAX_PARTS];
} segments_job;

NS_TASK(measure_segments, segments_job) {
    for (int64_t i = begin; i < end; i++) {
        const int64_t *ends = job->pointers + job->idx[i];
        if (!ns_is_segment(ends, job->value_count)) {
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
        while (ns_is_segment(pointers.data + *segment, values)) segment++;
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
