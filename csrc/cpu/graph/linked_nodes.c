/* Flagging the nodes that have an edge. */
#include "cpu/kernels.h"
#include "cpu/primitives/scan.h"

typedef struct {
    const int64_t *ends;
    int64_t nodes;
    uint8_t *flags;
    bool is_bad[NS_MAX_PARTS];
} linked_job;

NS_TASK(clear_flags, linked_job) { memset(job->flags + begin, 0, (size_t)(end - begin)); }

NS_TASK(flag_ends, linked_job) {
    const int64_t *ends = job->ends, nodes = job->nodes;
    uint8_t *flags = job->flags;
    for (int64_t edge = begin; edge < end; edge++) {
        int64_t node = ends[edge];
        /* A flag is stored only once, as each store takes its cache line from the other threads. */
        if (!ns_within(node, nodes)) {
            job->is_bad[part] = true;
        } else if (!__atomic_load_n(flags + node, __ATOMIC_RELAXED)) {
            ns_raise_flag(flags + node);
        }
    }
}

static ns_status flag_nodes(ns_context *context, linked_job *job, ns_ints ends) {
    job->ends = ends.data;
    ns_for(context, ends.count, flag_ends, job);
    if (!memchr(job->is_bad, true, sizeof job->is_bad)) return NS_OK;
    return ns_check_indices(context, ends, job->nodes, NULL);
}

ns_status ns_cpu_linked_nodes(ns_context *context, ns_edges edges, int64_t nodes,
                              ns_result *flags) {
    linked_job job = {.nodes = nodes};
    NS_RESULT(context, job.flags, flags, nodes);
    ns_for(context, nodes, clear_flags, &job);
    NS_TRY(flag_nodes(context, &job, edges.source));
    return flag_nodes(context, &job, edges.target);
}
