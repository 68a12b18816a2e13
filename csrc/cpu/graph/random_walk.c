/* Random walks. A group of walks takes each step together, so that their cache misses overlap. */
#include "common/random_walk.h"
#include "cpu/kernels.h"
#include "cpu/primitives/scan.h"

enum { WALKS_IN_GROUP = 64 };

typedef struct {
    ns_walker walker;
    ns_walk_rules rules;
    const int64_t *starts;
    int64_t *nodes, *edges;
    uint8_t has_failed;
} walks_job;

/* Returns false if the graph is malformed. */
NS_INLINE bool walk_together(const walks_job *job, int64_t first, int64_t count) {
    const ns_walker walker = job->walker;
    int64_t length = job->rules.length, *paths = job->nodes + first * (length + 1);
    int64_t previous[WALKS_IN_GROUP], current[WALKS_IN_GROUP], chosen[WALKS_IN_GROUP];
    for (int64_t i = 0; i < count; i++) {
        previous[i] = -1;
        current[i] = paths[i * (length + 1)] = job->starts[first + i];
    }
    for (int64_t step = 0; step < length; step++) {
        for (int64_t i = 0; i < count; i++) {
            uint64_t stream = ns_step_stream(job->rules.seed, first + i, step);
            chosen[i] = ns_choose_step(&walker, stream, previous[i], current[i]);
            __builtin_prefetch(walker.col + ns_max(chosen[i], 0));
        }
        for (int64_t i = 0; i < count; i++) {
            int64_t next = ns_follow_step(&walker, current[i], chosen[i]);
            if (next == NS_BAD_GRAPH) return false;
            __builtin_prefetch(walker.rowptr + ns_min(next, walker.nodes));
            previous[i] = current[i];
            current[i] = paths[i * (length + 1) + step + 1] = next;
        }
        for (int64_t i = 0; job->edges && i < count; i++) {
            job->edges[(first + i) * length + step] = ns_id_of_step(&walker, chosen[i]);
        }
    }
    return true;
}

NS_TASK(make_walks, walks_job) {
    for (int64_t first = begin; first < end; first += WALKS_IN_GROUP) {
        if (walk_together(job, first, ns_min(WALKS_IN_GROUP, end - first))) continue;
        ns_raise_flag(&job->has_failed);
        return;
    }
}

/* Only a walk that meets a fault pays for a look at the whole graph, which names the first. */
static ns_status find_fault(ns_context *context, ns_out_edges graph, const ns_walker *walker) {
    for (int64_t node = 0; node < walker->nodes; node++) {
        if (ns_edges_from(walker, node).count >= 0) continue;
        return ns_fail_segment(context, graph.rowptr.name, node, walker->rowptr[node],
                               walker->rowptr[node + 1], walker->edges);
    }
    return ns_check_indices(context, graph.col, walker->nodes, NULL);
}

ns_status ns_cpu_random_walk(ns_context *context, ns_out_edges graph, ns_ints starts, int64_t limit,
                             ns_walk_rules rules, ns_result *nodes, ns_result *edges) {
    NS_TRY(ns_check_indices(context, starts, limit, NULL));
    walks_job job = {.walker = ns_make_walker(graph, rules), .rules = rules, .starts = starts.data};
    NS_RESULT(context, job.nodes, nodes, starts.count);
    if (edges) NS_RESULT(context, job.edges, edges, starts.count);
    ns_share_groups(context, starts.count * (rules.length + 1), starts.count, make_walks, &job);
    return job.has_failed ? find_fault(context, graph, &job.walker) : NS_OK;
}
