/* Giving float32 positions the coordinates that they had in their file. */
#include "common/exact_positions.h"

#include "cpu/kernels.h"
#include "cpu/primitives/scan.h"

typedef struct {
    const float *pos;
    const double *grids;
    const int64_t *batch;
    double *out;
} exact_job;

NS_TASK(restore_rows, exact_job) {
    for (int64_t row = begin; row < end; row++) {
        const double *grid = job->grids + (job->batch ? NS_GRID_NUMBERS * job->batch[row] : 0);
        for (int64_t axis = 0; axis < 3; axis++) {
            double exact = ns_exact_coordinate(job->pos[3 * row + axis], grid, axis);
            ns_store_float(job->out, NS_F64, 3 * row + axis, exact);
        }
    }
}

ns_status ns_cpu_exact_positions(ns_context *context, ns_matrix pos, ns_matrix grids, ns_ints batch,
                                 ns_result *out) {
    NS_TRY(ns_check_indices(context, batch, grids.rows, NULL));
    exact_job job = {pos.data, grids.data, batch.count ? batch.data : NULL, NULL};
    NS_RESULT(context, job.out, out, pos.rows);
    ns_split(context, ns_parts(context, 3 * pos.rows), pos.rows, restore_rows, &job);
    return NS_OK;
}
