/* The points nearest to one centre. They may be most of a cloud, so they are selected in one pass
 * and not searched for. */
#include "common/nearest_to.h"
#include "cpu/kernels.h"
#include "cpu/primitives/radix_select.h"

typedef struct {
    ns_matrix pos;
    ns_vector centre;
    uint64_t *keys;
} distance_job;

NS_TASK(measure_distances, distance_job) {
    const void *pos = job->pos.data;
    ns_vector centre = job->centre;
    uint64_t *keys = job->keys;
    if (job->pos.type == NS_F32) {
        for (int64_t i = begin; i < end; i++) keys[i] = ns_distance_key(pos, NS_F32, i, centre);
    } else {
        for (int64_t i = begin; i < end; i++) keys[i] = ns_distance_key(pos, NS_F64, i, centre);
    }
}

ns_status ns_cpu_nearest_to(ns_context *context, ns_matrix pos, const double *centre, int64_t k,
                            ns_result *idx) {
    if (k == 0) return NS_OK;
    distance_job job = {.pos = pos, .centre = {centre[0], centre[1], centre[2]}};
    int64_t *out;
    NS_RESULT(context, out, idx, k);
    NS_SCRATCH(context, job.keys, pos.rows);
    ns_for(context, pos.rows, measure_distances, &job);
    return ns_list_smallest(context, job.keys, pos.rows, 0, ns_last_distance_key(pos.type), k, out);
}
