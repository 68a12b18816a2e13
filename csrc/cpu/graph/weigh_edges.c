/* Weighing edges by their squared lengths. */
#include "common/edge_weights.h"
#include "common/reduce.h"
#include "cpu/kernels.h"
#include "cpu/primitives/column_sums.h"

typedef struct {
    const float *squares, *means;
    float mean_of_all, offset;
    float *weights;
} weights_job;

NS_TASK(weigh_range, weights_job) {
    weights_job own = *job;
    for (int64_t edge = begin; edge < end; edge++) {
        float mean = own.means ? own.means[edge] : own.mean_of_all;
        own.weights[edge] = ns_edge_weight(own.squares[edge], mean, own.offset);
    }
}

ns_status ns_cpu_weigh_edges(ns_context *context, ns_matrix squares, const float *means,
                             double offset, ns_result *weights) {
    weights_job job = {.squares = squares.data, .means = means, .offset = (float)offset};
    if (!means) {
        double *total;
        NS_TRY(ns_sum_columns(context, squares, &total));
        ns_store_float_total(&job.mean_of_all, NS_F32, 0, NS_MEAN, *total, squares.rows);
    }
    NS_RESULT(context, job.weights, weights, squares.rows);
    ns_for(context, squares.rows, weigh_range, &job);
    return NS_OK;
}
