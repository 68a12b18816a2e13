#include "cpu/primitives/span_sort.h"

enum { SPANS_PER_THREAD = 8, CHUNKS_PER_THREAD = 4 };

typedef struct {
    ns_span_sort sorted;
    ns_matrix keys;
} span_job;

NS_INLINE int64_t span_at(const void *keys, bool is_wide, int64_t i, int shift) {
    return (is_wide ? ((const int64_t *)keys)[i] : ((const int32_t *)keys)[i]) >> shift;
}

NS_INLINE void sort_chunk(const span_job *job, bool is_wide, int64_t begin, int64_t end) {
    ns_span_sort sorted = job->sorted;
    const void *keys = job->keys.data;
    uint32_t next[NS_MAX_PARTS * SPANS_PER_THREAD + 1] = {0}, *order = sorted.order + begin;
    for (int64_t i = begin; i < end; i++) next[span_at(keys, is_wide, i, sorted.shift) + 1]++;
    for (int64_t span = 0; span < sorted.spans; span++) next[span + 1] += next[span];
    memcpy(sorted.starts + begin / sorted.chunk_length * (sorted.spans + 1), next,
           (size_t)(sorted.spans + 1) * sizeof *next);
    for (int64_t i = begin; i < end; i++) {
        order[next[span_at(keys, is_wide, i, sorted.shift)]++] = (uint32_t)(i - begin);
    }
}

NS_TASK(sort_chunks, span_job) {
    if (job->keys.type == NS_I64) {
        sort_chunk(job, true, begin, end);
    } else {
        sort_chunk(job, false, begin, end);
    }
}

ns_status ns_sort_by_span(ns_context *context, ns_matrix keys, int64_t range, int threads,
                          ns_span_sort *sorted) {
    uint64_t largest = (uint64_t)ns_max(range - 1, 0);
    *sorted =
        (ns_span_sort){.count = keys.rows, .spans = 1, .chunks = 1, .shift = ns_bit_width(largest)};
    if (threads == 1 || keys.rows == 0) return NS_OK;
    sorted->shift = ns_bit_width(largest / (uint64_t)threads / SPANS_PER_THREAD);
    sorted->spans = (int64_t)(largest >> sorted->shift) + 1;
    int64_t chunks = (int64_t)threads * CHUNKS_PER_THREAD;
    /* A chunk is long enough to repay its table of starts. */
    sorted->chunk_length =
        ns_min(ns_max(ns_ceil_div(keys.rows, chunks), 4 * sorted->spans), INT32_MAX);
    sorted->chunks = ns_ceil_div(keys.rows, sorted->chunk_length);
    NS_SCRATCH(context, sorted->order, keys.rows);
    NS_SCRATCH(context, sorted->starts, sorted->chunks * (sorted->spans + 1));
    span_job job = {*sorted, keys};
    ns_share(context, threads, keys.rows, sorted->chunk_length, sort_chunks, &job);
    return NS_OK;
}

void ns_release_span_sort(ns_context *context, ns_span_sort sorted) {
    context->release(context, sorted.order);
    context->release(context, sorted.starts);
}

int64_t ns_keys_before(const ns_span_sort *sorted, int64_t span) {
    int64_t before = 0;
    for (int64_t chunk = 0; sorted->starts && chunk < sorted->chunks; chunk++) {
        before += sorted->starts[chunk * (sorted->spans + 1) + span];
    }
    return before;
}
