/* Where each group's minimum or maximum came from. Each thread takes a span of the groups. */
#include "common/reduce.h"
#include "cpu/kernels.h"
#include "cpu/primitives/scan.h"
#include "cpu/primitives/vector_floats.h"

enum { ROWS_AHEAD = 16 };

typedef struct {
    ns_matrix src, extremes;
    const int64_t *index;
    int64_t *rows;
} holders_job;

NS_INLINE bool holds(const void *src, int64_t i, const void *extremes, int64_t at, ns_type type) {
    if (!ns_is_float(type))
        return ns_load_integer(src, type, i) == ns_load_integer(extremes, type, at);
    return ns_holds_extreme(ns_read_float(src, type, i), ns_read_float(extremes, type, at));
}

NS_INLINE void find_in_span(const holders_job *job, ns_type type, int64_t columns, int64_t begin,
                            int64_t end) {
    ns_matrix src = job->src;
    const char *extremes = job->extremes.data;
    const int64_t *index = job->index;
    int64_t *restrict rows = job->rows;
    for (int64_t i = begin * columns; i < end * columns; i++) rows[i] = src.rows;
    for (int64_t row = src.rows - 1; row >= 0; row--) {
        int64_t group = index[row], ahead = index[ns_max(row - ROWS_AHEAD, 0)] * columns;
        if (group < begin || group >= end) continue;
        __builtin_prefetch(rows + ahead, 1);
        __builtin_prefetch(extremes + ahead * ns_type_bytes(type));
        for (int64_t c = 0, at = group * columns; c < columns; c++, at++) {
            /* A mask, since a branch would often be mispredicted. */
            int64_t mask = -(int64_t)holds(src.data, row * columns + c, extremes, at, type);
            rows[at] ^= (rows[at] ^ row) & mask;
        }
    }
}

NS_TASK(find_holders, holders_job) {
    int64_t columns = job->src.columns;
    if (!ns_is_float(job->src.type)) {
        find_in_span(job, job->src.type, columns, begin, end);
    } else if (columns == 1) {
        NS_WITH_FLOAT_TYPE(type, job->src.type, find_in_span(job, type, 1, begin, end));
    } else {
        NS_WITH_FLOAT_TYPE(type, job->src.type, find_in_span(job, type, columns, begin, end));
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
