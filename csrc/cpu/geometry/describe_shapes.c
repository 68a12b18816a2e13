/* Shape features, such as linearity and planarity, from the principal axes of sets of points. */
#include "common/shapes.h"
#include "cpu/kernels.h"
#include "cpu/primitives/gather.h"

typedef struct {
    ns_matrix pos;
    ns_point_sets sets;
    ns_shape_search search;
    float *scalars, *normals;
    bool is_bad[NS_MAX_PARTS];
} shapes_job;

NS_INLINE void describe_range(shapes_job *job, ns_type type, int64_t begin, int64_t end, int part) {
    ns_point_sets sets = job->sets;
    ns_matrix pos = {job->pos.data, type, job->pos.rows, 3};
    for (int64_t set = begin; set < end; set++) {
        int64_t first = sets.pointers.data ? sets.pointers.data[set] : set * sets.width;
        int64_t count = sets.pointers.data ? sets.pointers.data[set + 1] - first : sets.width;
        if (ns_describe_set(pos, sets.members.data + first, count, sets.adds_self ? set : -1,
                            job->search, job->scalars + set, sets.count,
                            job->normals + 3 * set) >= 0) {
            job->is_bad[part] = true;
        }
    }
}

NS_TASK(describe_sets, shapes_job) {
    if (job->pos.type == NS_F32) {
        describe_range(job, NS_F32, begin, end, part);
    } else {
        describe_range(job, NS_F64, begin, end, part);
    }
}

ns_status ns_cpu_describe_shapes(ns_context *context, ns_matrix pos, ns_point_sets sets,
                                 ns_shape_search search, ns_result *scalars, ns_result *normals) {
    const int64_t *pointers = sets.pointers.data, *members = sets.members.data;
    for (int64_t set = 0; pointers && set < sets.count; set++) {
        if (ns_is_segment(pointers + set, sets.members.count)) continue;
        return ns_fail_segment(context, sets.pointers.name, set, pointers[set], pointers[set + 1],
                               sets.members.count);
    }
    shapes_job job = {.pos = pos, .sets = sets, .search = search};
    NS_RESULT(context, job.scalars, scalars, sets.count);
    NS_RESULT(context, job.normals, normals, sets.count);
    ns_share_groups(context, sets.members.count + 64 * sets.count, sets.count, describe_sets, &job);
    if (!memchr(job.is_bad, true, sizeof job.is_bad)) return NS_OK;
    int64_t at = pointers ? pointers[0] : 0;
    while (members[at] < pos.rows) at++;
    return ns_fail_index(context, sets.members.name, at, members[at], pos.rows);
}
