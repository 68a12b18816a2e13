/* Sharing keys among threads by their value, so that no thread reads another's.
 *
 * The range of the keys is cut into spans, several for each thread. Each chunk of the input is
 * sorted by span on its own, and a span's keys are then a run in each chunk. On one thread there is
 * one span, and nothing is sorted. */
#ifndef NS_CPU_SPAN_SORT_H
#define NS_CPU_SPAN_SORT_H

#include "cpu/primitives/runtime.h"

typedef struct {
    int64_t count, spans, chunks, chunk_length;
    int shift; /* A key's span is key >> shift. */
    /* Both count from a chunk's start, and are NULL if there is one span. */
    uint32_t *order;  /* [count] */
    uint32_t *starts; /* [chunks][spans + 1] */
} ns_span_sort;

/* keys: a column of I32 or I64, in [0, range). Scratch is 4 bytes for each key. */
ns_status ns_sort_by_span(ns_context *context, ns_matrix keys, int64_t range, int threads,
                          ns_span_sort *sorted);

void ns_release_span_sort(ns_context *context, ns_span_sort sorted);

/* How many keys are in the spans before this one. */
int64_t ns_keys_before(const ns_span_sort *sorted, int64_t span);

typedef struct {
    const uint32_t *order;
    int64_t first, count;
} ns_run;

/* The keys that a chunk has in a span, in the input's order. */
NS_INLINE ns_run ns_run_of(const ns_span_sort *sorted, int64_t chunk, int64_t span) {
    if (!sorted->order) return (ns_run){NULL, 0, sorted->count};
    const uint32_t *starts = sorted->starts + chunk * (sorted->spans + 1) + span;
    int64_t first = chunk * sorted->chunk_length;
    return (ns_run){sorted->order + first + starts[0], first, starts[1] - starts[0]};
}

/* Where the run's key `i` is in the input. */
NS_INLINE int64_t ns_position_in(ns_run run, int64_t i) {
    return run.order ? run.first + run.order[i] : i;
}

#endif
