/* Where each group's minimum or maximum came from. Each thread takes a span of the groups. */
#include "common/reduce.h"
#include "cpu/kernels.h"
#include "cpu/primitives/group_scatter.h"
#include "cpu/primitives/vector_floats.h"

enum { ROWS_AHEAD = 16 };

typedef struct {
    ns_matrix src, extremes;
    ns_scatter_plan plan;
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
    int64_t *restrict firsts = job->rows;
    for (int64_t i = begin * columns; i < end * columns; i++) firsts[i] = src.rows;
    NS_FOR_BATCHES(members, &job->plan, begin, end, 0) {
        for (int64_t j = 0; j < members.count; j++) {
            int64_t row = members.rows[j], ahead = members.groups[j + ROWS_AHEAD] * columns;
            __builtin_prefetch(firsts + ahead, 1);
            __builtin_prefetch(extremes + ahead * ns_type_bytes(type));
            for (int64_t c = 0, at = members.groups[j] * columns; c < columns; c++, at++) {
                /* A mask, since a branch would often be mispredicted. */
                bool is_first = holds(src.data, row * columns + c, extremes, at, type) &
                                (firsts[at] == src.rows);
                firsts[at] ^= (src.rows ^ row) & -(int64_t)is_first;
            }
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
    holders_job job = {.src = src, .extremes = extremes};
    int64_t largest;
    NS_TRY(ns_bound_index(context, index, extremes.rows, &job.plan, &largest));
    job.plan.threads = ns_threads(context, src.rows * src.columns);
    ns_cut_spans(&job.plan, extremes.rows);
    NS_RESULT(context, job.rows, rows, extremes.rows);
    ns_run_scatter(context, &job.plan, find_holders, &job);
    return NS_OK;
}
