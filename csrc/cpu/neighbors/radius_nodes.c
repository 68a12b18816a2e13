/* The nodes within a distance of each seed. A few seeds each pass over the nodes, and skip the runs
 * whose box is too far. Many seeds search a tree. */
#include "common/neighborhood.h"
#include "cpu/kernels.h"
#include "cpu/primitives/bounding_box.h"
#include "cpu/primitives/radix_select.h"
#include "cpu/primitives/scan.h"

enum { RUN = 256 };

typedef struct {
    ns_matrix pos;
    const int64_t *seeds, *batch;
    ns_ball ball;
    ns_number *boxes;
    int64_t *pointers, *idx;
    int64_t largest_ball[NS_MAX_PARTS];
    /* Scratch for cutting a ball to k_max. Each thread has three arrays of `crowd` entries: the
     * nodes, their distances, and a spare one. */
    int64_t *crowded, crowd;
} radius_job;

/* A lower bound on the distance to any node of the run, also after rounding, since both are
 * computed by the same steps. */
NS_INLINE double squared_distance_to_box(const radius_job *job, ns_matrix pos, int64_t axes,
                                         int64_t seed, int64_t run) {
    const ns_number *low = job->boxes + run * 2 * pos.columns, *high = low + pos.columns;
    double sum = 0;
    for (int64_t axis = 0; axis < axes; axis++) {
        double x = ns_load_float(pos.data, pos.type, seed * pos.columns + axis);
        double nearest = x < low[axis].floating ? low[axis].floating : x;
        nearest = x > high[axis].floating ? high[axis].floating : nearest;
        sum += (nearest - x) * (nearest - x);
    }
    return sum;
}

/* Counts the ball's nodes, and lists them if `nodes` is not NULL. */
NS_INLINE int64_t search(const radius_job *job, ns_matrix pos, int64_t axes, int64_t seed,
                         int64_t *nodes) {
    double limit = ns_squared_radius(job->ball);
    const int64_t *batch = job->batch;
    int64_t count = 0;
    for (int64_t first = 0; first < pos.rows; first += RUN) {
        if (squared_distance_to_box(job, pos, axes, seed, first / RUN) >= limit) continue;
        int64_t found[RUN], size = 0;
        for (int64_t i = first; i < ns_min(first + RUN, pos.rows); i++) {
            found[size] = i;
            size += (ns_squared_distance(pos, axes, i, seed) < limit) &
                    (!batch || batch[i] == batch[seed]);
        }
        if (nodes) memcpy(nodes + count, found, (size_t)size * sizeof *found);
        count += size;
    }
    return count;
}

NS_INLINE int64_t find_ball(const radius_job *job, int64_t seed, int64_t *nodes) {
    ns_matrix pos = job->pos;
    if (pos.type == NS_F32 && pos.columns == 3) {
        ns_matrix xyz = {pos.data, NS_F32, pos.rows, 3};
        return job->ball.axes == 3 ? search(job, xyz, 3, seed, nodes)
                                   : search(job, xyz, job->ball.axes, seed, nodes);
    }
    return search(job, pos, job->ball.axes, seed, nodes);
}

NS_TASK(count_balls, radius_job) {
    for (int64_t s = begin; s < end; s++) {
        int64_t count = find_ball(job, job->seeds[s], NULL);
        job->largest_ball[part] = ns_max(job->largest_ball[part], count);
        job->pointers[s] = ns_min(count, job->ball.k_max);
    }
}

static void keep_nearest(const radius_job *job, int64_t seed, int64_t *nodes, int64_t count,
                         int64_t *out) {
    uint64_t *distances = (uint64_t *)nodes + job->crowd;
    for (int64_t i = 0; i < count; i++) {
        distances[i] = ns_bits_of(ns_squared_distance(job->pos, job->ball.axes, nodes[i], seed));
    }
    ns_cutoff cutoff = ns_find_cutoff(distances, count, job->ball.k_max, distances + job->crowd);
    for (int64_t i = 0; i < count; i++) {
        if (ns_makes_cutoff(&cutoff, distances[i])) *out++ = nodes[i];
    }
}

NS_TASK(list_balls, radius_job) {
    for (int64_t s = begin; s < end; s++) {
        int64_t size = job->pointers[s + 1] - job->pointers[s], *out = job->idx + job->pointers[s];
        if (size == 0) continue;
        bool cut = job->crowded && size == job->ball.k_max;
        int64_t *nodes = cut ? job->crowded + job->crowd * 3 * part : out;
        int64_t count = find_ball(job, job->seeds[s], nodes);
        if (cut) keep_nearest(job, job->seeds[s], nodes, count, out);
    }
}

/* Queries in float64 make the distances those of ns_squared_distance. */
static ns_status search_tree(ns_context *context, ns_matrix pos, ns_ints seeds, ns_ints batch,
                             ns_ball ball, ns_lists out) {
    double *centres;
    int64_t *items = NULL;
    NS_SCRATCH(context, centres, seeds.count * ball.axes);
    if (batch.data) NS_SCRATCH(context, items, seeds.count);
    for (int64_t s = 0; s < seeds.count; s++) {
        for (int64_t axis = 0; axis < ball.axes; axis++) {
            centres[s * ball.axes + axis] =
                ns_load_float(pos.data, pos.type, seeds.data[s] * pos.columns + axis);
        }
        if (items) items[s] = batch.data[seeds.data[s]];
    }
    ns_cloud queries = {{centres, NS_F64, seeds.count, ball.axes}, {items, seeds.count, ""}, "pos"};
    return ns_cpu_neighbor_lists(context,
                                 (ns_search){.points = {pos, batch, "pos"}, .queries = queries},
                                 (ns_reach){.radius = ball.radius, .k_max = ball.k_max}, out);
}

ns_status ns_cpu_radius_nodes(ns_context *context, ns_matrix pos, ns_ints seeds, ns_ints batch,
                              ns_ball ball, ns_result *idx, ns_result *pointers) {
    radius_job job = {.pos = pos, .seeds = seeds.data, .batch = batch.data, .ball = ball};
    NS_TRY(ns_check_indices(context, seeds, pos.rows, NULL));
    if (ns_has_many_seeds(pos, seeds)) {
        return search_tree(context, pos, seeds, batch, ball, (ns_lists){idx, pointers, false});
    }
    NS_TRY(ns_find_boxes(context, pos, RUN, &job.boxes));
    NS_RESULT(context, job.pointers, pointers, seeds.count + 1);
    int threads = ns_threads(context, seeds.count * ns_ceil_div(pos.rows, 8));
    ns_share(context, threads, seeds.count, 1, count_balls, &job);
    job.pointers[seeds.count] = ns_prefix_sum(context, job.pointers, seeds.count);
    NS_RESULT(context, job.idx, idx, job.pointers[seeds.count]);

    for (int part = 0; part < threads; part++)
        job.crowd = ns_max(job.crowd, job.largest_ball[part]);
    if (job.crowd > ball.k_max) {
        /* Use fewer threads where their scratch would outgrow three words for each node. */
        threads = (int)ns_min(threads, pos.rows / job.crowd);
        NS_SCRATCH(context, job.crowded, job.crowd * 3 * threads);
    }
    ns_share(context, threads, seeds.count, 1, list_balls, &job);
    return NS_OK;
}
