/* Scaling rows to unit length. */
#include "common/reduce.h"
#include "cpu/kernels.h"
#include "cpu/primitives/runtime.h"

typedef struct {
    ns_matrix src, fallback;
    void *out;
} unit_job;

NS_TASK(scale_rows, unit_job) {
    for (int64_t row = begin; row < end; row++) {
        ns_store_unit_row(job->out, job->src, job->fallback.data, row);
    }
}

ns_status ns_cpu_unit_rows(ns_context *context, ns_matrix src, ns_matrix fallback, ns_result *out) {
    unit_job job = {.src = src, .fallback = fallback};
    NS_RESULT(context, job.out, out, src.rows);
    ns_for(context, src.rows, scale_rows, &job);
    return NS_OK;
}
