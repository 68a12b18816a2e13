/* Logarithms and powers with the same bits on every device. */
#include "common/shapes.h"
#include "cpu/kernels.h"
#include "cpu/primitives/runtime.h"

typedef struct {
    const double *values;
    double exponent, *out;
} power_job;

NS_TASK(raise_values, power_job) {
    for (int64_t i = begin; i < end; i++) {
        ns_store_float(job->out, NS_F64, i, ns_log_or_power(job->values[i], job->exponent));
    }
}

ns_status ns_cpu_log_or_power(ns_context *context, ns_matrix values, double exponent,
                              ns_result *out) {
    power_job job = {.values = values.data, .exponent = exponent};
    NS_RESULT(context, job.out, out, values.rows);
    ns_for(context, values.rows * values.columns, raise_values, &job);
    return NS_OK;
}
