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

/* One set's rotations are a chain of divisions and roots, each of which waits for the last. So many
 * sets are described side by side, in loops that the compiler gives a vector lane for each. */
enum { SETS = 8, WORDS = sizeof(ns_jacobi) / sizeof(double) };

typedef union {
    ns_jacobi state;
    double words[WORDS];
} jacobi_words;

typedef struct {
    double words[WORDS][SETS];
} jacobi_lanes;

NS_INLINE ns_jacobi load_lane(const jacobi_lanes *all, int lane) {
    jacobi_words one;
    for (int i = 0; i < WORDS; i++) one.words[i] = all->words[i][lane];
    return one.state;
}

NS_INLINE void store_lane(jacobi_lanes *all, int lane, ns_jacobi state) {
    jacobi_words one = {state};
    for (int i = 0; i < WORDS; i++) all->words[i][lane] = one.words[i];
}

NS_INLINE void rotate_lanes(jacobi_lanes *all, const int64_t *needs_sweep, int rotation) {
#pragma GCC unroll 1
    for (int lane = 0; lane < SETS; lane++) {
        jacobi_words one = {load_lane(all, lane)};
        ns_rotate_jacobi(&one.state, rotation);
        for (int i = 0; i < WORDS; i++)
            all->words[i][lane] = ns_pick(needs_sweep[lane], one.words[i], all->words[i][lane]);
    }
}

/* The sweeps of ns_principal_axes. */
NS_INLINE void sweep_lanes(jacobi_lanes *all) {
    for (int sweep = 0; sweep < NS_MOST_SWEEPS; sweep++) {
        int64_t needs_sweep[SETS], any = 0;
#pragma GCC unroll 1
        for (int lane = 0; lane < SETS; lane++) {
            ns_jacobi state = load_lane(all, lane);
            any |= needs_sweep[lane] = ns_needs_sweep(&state);
        }
        if (!any) return;
        rotate_lanes(all, needs_sweep, 0);
        rotate_lanes(all, needs_sweep, 1);
        rotate_lanes(all, needs_sweep, 2);
    }
}

NS_INLINE ns_moments sum_set(shapes_job *job, ns_type type, int64_t set, int part) {
    ns_point_sets sets = job->sets;
    ns_matrix pos = {job->pos.data, type, job->pos.rows, 3};
    int64_t first = sets.pointers.data ? sets.pointers.data[set] : set * sets.width;
    int64_t count = sets.pointers.data ? sets.pointers.data[set + 1] - first : sets.width;
    ns_moments sums;
    int64_t self = sets.adds_self ? set : -1;
    if (ns_sum_set(pos, sets.members.data + first, count, self, job->search, &sums) >= 0)
        job->is_bad[part] = true;
    return sums;
}

NS_TASK(describe_sets, shapes_job) {
    for (int64_t first = begin; first < end; first += SETS) {
        int64_t sets = ns_min(SETS, end - first);
        jacobi_lanes all;
        double counts[SETS];
        for (int lane = 0; lane < SETS; lane++) {
            ns_moments sums = {0};
            if (lane < sets) {
                sums = job->pos.type == NS_F32 ? sum_set(job, NS_F32, first + lane, part)
                                               : sum_set(job, NS_F64, first + lane, part);
            }
            counts[lane] = sums.count;
            store_lane(&all, lane, ns_start_jacobi(sums));
        }
        sweep_lanes(&all);
        float scalars[NS_SHAPE_SCALARS * SETS], normals[SETS][3];
#pragma GCC unroll 1
        for (int lane = 0; lane < SETS; lane++) {
            ns_jacobi state = load_lane(&all, lane);
            ns_store_shape(ns_finish_jacobi(&state), counts[lane], scalars + lane, SETS,
                           normals[lane]);
        }
        for (int64_t i = 0; i < NS_SHAPE_SCALARS; i++) {
            memcpy(job->scalars + i * job->sets.count + first, scalars + i * SETS,
                   (size_t)sets * sizeof *scalars);
        }
        memcpy(job->normals + 3 * first, normals, (size_t)sets * sizeof *normals);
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
