#include "cpu/primitives/column_sums.h"

#include "common/reduce.h"
#include "cpu/primitives/vector_floats.h"

typedef struct {
    ns_matrix src;
    double *sums; /* [runs][columns] */
} runs_job;

NS_INLINE void sum_run(const runs_job *job, ns_type type, int64_t columns, int64_t run) {
    double sums[NS_MOST_SUMMED_COLUMNS] = {0};
    int64_t stop = ns_min((run + 1) * NS_SUM_RUN, job->src.rows);
    for (int64_t row = run * NS_SUM_RUN; row < stop; row++) {
        for (int64_t c = 0; c < columns; c++)
            sums[c] += ns_read_float(job->src.data, type, row * columns + c);
    }
    for (int64_t c = 0; c < columns; c++) job->sums[run * columns + c] = sums[c];
}

/* With the usual widths as constants, the sums stay in registers. */
NS_TASK(sum_runs, runs_job) {
    int64_t columns = job->src.columns;
    for (int64_t run = begin; run < end; run++) {
        if (columns == 1)
            NS_WITH_FLOAT_TYPE(type, job->src.type, sum_run(job, type, 1, run));
        else if (columns == 3)
            NS_WITH_FLOAT_TYPE(type, job->src.type, sum_run(job, type, 3, run));
        else
            NS_WITH_FLOAT_TYPE(type, job->src.type, sum_run(job, type, columns, run));
    }
}

ns_status ns_sum_columns(ns_context *context, ns_matrix src, double **totals) {
    runs_job level = {.src = src};
    do {
        int64_t runs = ns_max(ns_ceil_div(level.src.rows, NS_SUM_RUN), 1);
        NS_SCRATCH(context, level.sums, runs * src.columns);
        ns_split(context, ns_parts(context, level.src.rows), runs, sum_runs, &level);
        level.src = (ns_matrix){level.sums, NS_F64, runs, src.columns};
    } while (level.src.rows > 1);
    *totals = level.sums;
    return NS_OK;
}
