/* Pairing up neighbouring nodes. Threads group the edges and order the nodes, and then one thread
 * gives the nodes their turns. */
#include "common/matching.h"
#include "cpu/kernels.h"
#include "cpu/primitives/group_members.h"
#include "cpu/primitives/sort.h"

/* How many turns ahead a node's edges are fetched. Its pointers are fetched twice as early. */
enum { TURNS_AHEAD = 8 };

typedef struct {
    ns_matrix weights;
    uint64_t seed;
    int64_t *pointers, *edges, *targets; /* The edges, grouped by source. */
    int64_t *keys, *cluster;
    uint8_t *is_paired, has_nan;
} matching_job;

NS_TASK(find_nan, matching_job) {
    ns_matrix weights = job->weights;
    bool found = false;
    for (int64_t edge = begin; edge < end; edge++) {
        found |= isnan(ns_load_float(weights.data, weights.type, edge)) != 0;
    }
    if (found) ns_raise_flag(&job->has_nan);
}

static ns_status check_weights(ns_context *context, matching_job *job) {
    ns_for(context, job->weights.rows, find_nan, job);
    if (!job->has_nan) return NS_OK;
    int64_t edge = 0;
    while (!isnan(ns_load_float(job->weights.data, job->weights.type, edge))) edge++;
    return ns_fail_nan_weight(context, edge);
}

NS_TASK(start_nodes, matching_job) {
    for (int64_t node = begin; node < end; node++) {
        job->keys[node] = ns_integer_of_key(~ns_priority_of_node(job->seed, node));
        job->cluster[node] = node;
        job->is_paired[node] = false;
    }
}

/* The node itself, if it has no free neighbour. */
NS_INLINE int64_t choose_partner(const matching_job *job, int64_t node) {
    int64_t partner = node;
    unsigned __int128 best = UINT64_MAX; /* No edge with a heft of 0 beats this. */
    for (int64_t at = job->pointers[node]; at < job->pointers[node + 1]; at++) {
        int64_t target = job->targets[at], edge = job->edges[at];
        if (job->is_paired[target] || target == node) continue;
        unsigned __int128 heft = ns_heft_of_edge(job->weights, edge);
        unsigned __int128 key = heft << 64 | ns_lot_of_edge(job->seed, edge);
        partner = key > best ? target : partner;
        best = key > best ? key : best;
    }
    return partner;
}

static void take_turns(const matching_job *job, const ns_pair *turns, int64_t nodes) {
    for (int64_t turn = 0; turn < nodes; turn++) {
        int64_t soon = turns[ns_min(turn + TURNS_AHEAD, nodes - 1)].value;
        int64_t later = turns[ns_min(turn + TURNS_AHEAD + TURNS_AHEAD, nodes - 1)].value;
        __builtin_prefetch(job->pointers + later);
        __builtin_prefetch(job->targets + job->pointers[soon]);
        __builtin_prefetch(job->edges + job->pointers[soon]);
        int64_t node = turns[turn].value;
        if (job->is_paired[node]) continue;
        int64_t partner = choose_partner(job, node);
        if (partner == node) continue;
        job->is_paired[node] = job->is_paired[partner] = true;
        job->cluster[ns_max(node, partner)] = ns_min(node, partner);
    }
}

ns_status ns_cpu_match_nodes(ns_context *context, ns_edges edges, ns_matrix weights, int64_t nodes,
                             uint64_t seed, ns_result *cluster) {
    matching_job job = {.weights = weights, .seed = seed};
    ns_scatter_plan plan;
    ns_bounds targets;
    int64_t last_source;
    NS_TRY(ns_bound_index(context, edges.source, nodes, &plan, &last_source));
    NS_TRY(ns_check_indices(context, edges.target, nodes, &targets));
    NS_TRY(check_weights(context, &job));
    if (nodes == NS_INFER) {
        NS_TRY(ns_infer_nodes(context, edges, ns_max(last_source, targets.high), &nodes));
    }
    if (nodes == 0) return NS_OK;

    ns_cut_spans(&plan, nodes);
    NS_SCRATCH(context, job.pointers, nodes + 1);
    NS_SCRATCH(context, job.edges, edges.source.count);
    NS_SCRATCH(context, job.targets, edges.source.count);
    NS_TRY(ns_list_groups(context, &plan, job.pointers, job.edges, edges.target.data, job.targets));

    NS_RESULT(context, job.cluster, cluster, nodes);
    NS_SCRATCH(context, job.keys, nodes);
    NS_SCRATCH(context, job.is_paired, nodes);
    ns_for(context, nodes, start_nodes, &job);
    ns_pair *turns;
    NS_TRY(ns_sort_keys(context, job.keys, nodes, (ns_bounds){INT64_MIN, INT64_MAX}, &turns));
    take_turns(&job, turns, nodes);
    return NS_OK;
}
