/* Where each group's minimum or maximum came from. Each thread takes a span of the groups. */
#include "common/reduce.h"
#include "cpu/kernels.h"
#include "cpu/primitives/scan.h"

typedef struct {
    ns_matrix src, extremes;
    const int64_t *index;
    int64_t *rows;
} holders_job;

NS_INLINE bool holds(const void *src, int64_t i, const void *extremes, int64_t at, ns_type type) {
    if (!ns_is_float(type))
        return ns_load_integer(src, type, i) == ns_load_integer(extremes, type, at);
    return ns_holds_extreme(ns_load_float(src, type, i), ns_load_float(extremes, type, at));
}

NS_INLINE void find_in_span(const holders_job *job, ns_type type, int64_t begin, int64_t end) {
    ns_matrix src = job->src;
    const void *extremes = job->extremes.data;
    int64_t *restrict rows = job->rows;
    for (int64_t i = begin * src.columns; i < end * src.columns; i++) rows[i] = src.rows;
    for (int64_t row = src.rows - 1; row >= 0; row--) {
        int64_t group = job->index[row];
        if (group < begin || group >= end) continue;
        for (int64_t c = 0, at = group * src.columns; c < src.columns; c++, at++) {
            rows[at] = holds(src.data, row * src.columns + c, extremes, at, type) ? row : rows[at];
        }
    }
}

NS_TASK(find_holders, holders_job) {
    if (job->src.type == NS_F32) {
        find_in_span(job, NS_F32, begin, end);
    } else {
        find_in_span(job, job->src.type, begin, end);
    }
}

ns_status ns_cpu_first_holders(ns_context *context, ns_matrix src, ns_ints index,
                               ns_matrix extremes, ns_result *rows) {
    holders_job job = {.src = src, .extremes = extremes, .index = index.data};
    NS_TRY(ns_check_indices(context, index, extremes.rows, NULL));
    NS_RESULT(context, job.rows, rows, extremes.rows);
    ns_split(context, ns_threads(context, src.rows * src.columns), extremes.rows, find_holders,
             &job);
    return NS_OK;
}
