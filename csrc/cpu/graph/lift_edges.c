/* Lifting edges to the parents of their ends. */
#include "cpu/kernels.h"
#include "cpu/primitives/rank_bitmap.h"

typedef struct {
    ns_edges edges;
    ns_ints parents;
    ns_set kept;
    int64_t *ends, *idx;
    uint8_t is_bad;
} lift_job;

NS_TASK(flag_crossings, lift_job) {
    const int64_t *parents = job->parents.data, nodes = job->parents.count;
    for (int64_t w = begin; w < end; w++) {
        const int64_t *source = job->edges.source.data + 64 * w;
        const int64_t *target = job->edges.target.data + 64 * w;
        uint64_t bits = 0;
        for (int64_t i = 0, count = ns_min(64, job->kept.range - 64 * w); i < count; i++) {
            if (!ns_within(source[i], nodes) || !ns_within(target[i], nodes)) {
                ns_raise_flag(&job->is_bad);
                return;
            }
            bits |= (uint64_t)(parents[source[i]] != parents[target[i]]) << i;
        }
        job->kept.words[w].bits = bits;
    }
}

NS_TASK(write_crossings, lift_job) {
    lift_job own = *job;
    for (int64_t w = begin; w < end; w++) {
        int64_t slot = own.kept.words[w].before;
        for (uint64_t bits = own.kept.words[w].bits; bits; bits &= bits - 1, slot++) {
            int64_t edge = own.idx[slot] = 64 * w + __builtin_ctzll(bits);
            own.ends[slot] = own.parents.data[own.edges.source.data[edge]];
            own.ends[own.kept.members + slot] = own.parents.data[own.edges.target.data[edge]];
        }
    }
}

ns_status ns_cpu_lift_edges(ns_context *context, ns_edges edges, ns_ints parents,
                            ns_result *edge_index, ns_result *idx) {
    lift_job job = {.edges = edges, .parents = parents};
    NS_TRY(ns_begin_set(context, edges.source.count, &job.kept));
    int parts = ns_parts(context, edges.source.count);
    ns_split(context, parts, ns_set_words(&job.kept), flag_crossings, &job);
    if (job.is_bad) {
        NS_TRY(ns_check_indices(context, edges.source, parents.count, NULL));
        return ns_check_indices(context, edges.target, parents.count, NULL);
    }
    ns_count_set(context, &job.kept);
    NS_RESULT(context, job.ends, edge_index, job.kept.members);
    NS_RESULT(context, job.idx, idx, job.kept.members);
    ns_split(context, parts, ns_set_words(&job.kept), write_crossings, &job);
    return NS_OK;
}
