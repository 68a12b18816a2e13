/* How many points lie on each plane. */
#include "common/shapes.h"
#include "cpu/kernels.h"
#include "cpu/primitives/runtime.h"

/* Every plane is tested against a block of this many points while the block is in cache. */
enum { BLOCK = 2048 };

typedef struct {
    ns_matrix axes;
    const float *planes;
    float tolerance;
    int64_t *counts;
} planes_job;

NS_TASK(count_for_planes, planes_job) {
    int64_t points = job->axes.columns;
    const float *x = job->axes.data, *y = x + points, *z = y + points;
    for (int64_t plane = begin; plane < end; plane++) job->counts[plane] = 0;
    for (int64_t first = 0; first < points; first += BLOCK) {
        for (int64_t plane = begin; plane < end; plane++) {
            int32_t count = 0;
            for (int64_t i = first; i < ns_min(first + BLOCK, points); i++) {
                count += ns_is_on_plane(x[i], y[i], z[i], job->planes + 3 * plane, job->tolerance);
            }
            job->counts[plane] += count;
        }
    }
}

ns_status ns_cpu_count_on_planes(ns_context *context, ns_matrix axes, ns_matrix planes,
                                 double tolerance, ns_result *counts) {
    planes_job job = {.axes = axes, .planes = planes.data, .tolerance = (float)tolerance};
    NS_RESULT(context, job.counts, counts, planes.rows);
    ns_split(context, ns_threads(context, axes.columns), planes.rows, count_for_planes, &job);
    return NS_OK;
}
