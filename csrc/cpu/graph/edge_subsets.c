/* A uniform subset of the edges of each of some nodes. */
#include "common/edge_quota.h"
#include "cpu/kernels.h"
#include "cpu/primitives/gather.h"
#include "cpu/primitives/scan.h"
#include "cpu/primitives/uniform_subset.h"

typedef struct {
    const int64_t *rowptr, *starts;
    ns_edge_quota quota;
    uint64_t seed;
    int64_t *bounds, *pointers; /* Of each start's edges side by side, and of those it draws. */
    int64_t *idx;
    uint64_t *room;
    int64_t room_each;
} subsets_job;

NS_TASK(count_draws, subsets_job) {
    for (int64_t i = begin; i < end; i++) {
        job->pointers[i] = ns_edges_to_draw(job->quota, job->bounds[i + 1] - job->bounds[i]);
    }
}

NS_TASK(draw_edges, subsets_job) {
    for (int64_t i = begin; i < end; i++) {
        int64_t count = job->pointers[i + 1] - job->pointers[i];
        if (count == 0) continue;
        int64_t *edges = job->idx + job->pointers[i], first = job->rowptr[job->starts[i]];
        ns_subset subset = ns_plan_subset(job->seed, i, job->bounds[i + 1] - job->bounds[i], count);
        ns_list_subset(subset, edges, job->room + part * job->room_each);
        for (int64_t j = 0; j < count; j++) edges[j] += first;
    }
}

ns_status ns_cpu_edge_subsets(ns_context *context, ns_ints rowptr, int64_t edges, ns_ints starts,
                              ns_edge_quota quota, uint64_t seed, ns_result *idx) {
    NS_TRY(ns_check_indices(context, starts, rowptr.count - 1, NULL));
    subsets_job job = {.rowptr = rowptr.data, .starts = starts.data, .quota = quota, .seed = seed};
    NS_SCRATCH(context, job.bounds, starts.count + 1);
    NS_SCRATCH(context, job.pointers, starts.count + 1);
    NS_TRY(ns_pack_segments(context, rowptr, edges, starts, job.bounds));
    ns_for(context, starts.count, count_draws, &job);
    int64_t most = ns_max(ns_bounds_of(context, job.pointers, starts.count).high, 0);
    int64_t drawn = job.pointers[starts.count] = ns_prefix_sum(context, job.pointers, starts.count);
    NS_RESULT(context, job.idx, idx, drawn);
    job.room_each = ns_subset_room(most);
    NS_SCRATCH(context, job.room, ns_threads(context, drawn) * job.room_each);
    ns_share_groups(context, drawn, starts.count, draw_edges, &job);
    return NS_OK;
}
