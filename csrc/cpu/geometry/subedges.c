/* The anchors and the offsets of the edges between segments. */
#include "cpu/geometry/segment_pair.h"
#include "cpu/kernels.h"
#include "cpu/primitives/runtime.h"

enum { EDGES_PER_TURN = 32 };

typedef struct {
    ns_segment_pairs pairs;
    const float *means;
    int64_t cycles, *anchors, *words, room;
    const int64_t *given_anchors;
    ns_subedge_rules rules;
    float *offsets;
} pairs_job;

NS_INLINE ns_segment end_of(ns_segment_pairs pairs, int side, int64_t edge) {
    return ns_segment_at(pairs.axes.data, pairs.axes.columns, pairs.pointers.data,
                         pairs.pointers.count - 1,
                         (side ? pairs.edges.target : pairs.edges.source).data[edge]);
}

/* Checks the pairs, and finds how many threads to use and how much scratch the largest pair
 * needs. */
static ns_status check_pairs(ns_context *context, pairs_job *job, int *threads) {
    int64_t edges = job->pairs.edges.source.count, work = 0;
    for (int64_t edge = 0; edge < edges; edge++) {
        int64_t size = 0;
        for (int side = 0; side < 2; side++) {
            ns_segment end = end_of(job->pairs, side, edge);
            int64_t anchor =
                job->given_anchors ? job->given_anchors[side * edges + edge] : end.first;
            if (anchor < end.first || anchor >= end.first + end.count)
                return ns_fail_pair(context, edge);
            size += end.count;
        }
        job->room = ns_max(job->room, 2 * size);
        work += size + 64;
    }
    *threads = (int)ns_min(ns_threads(context, work), ns_ceil_div(edges + 1, EDGES_PER_TURN));
    return NS_OK;
}

NS_TASK(anchor_edges, pairs_job) {
    ns_ints sources = job->pairs.edges.source;
    for (int64_t edge = begin; edge < end; edge++) {
        ns_find_anchors(end_of(job->pairs, 0, edge), end_of(job->pairs, 1, edge),
                        ns_triple_at(job->means + 3 * sources.data[edge]), job->cycles,
                        job->anchors + edge, job->anchors + sources.count + edge);
    }
}

ns_status ns_cpu_segment_anchors(ns_context *context, ns_segment_pairs pairs, ns_matrix means,
                                 int64_t cycles, ns_result *anchors) {
    pairs_job job = {.pairs = pairs, .means = means.data, .cycles = cycles};
    int threads = 1;
    NS_TRY(check_pairs(context, &job, &threads));
    NS_RESULT(context, job.anchors, anchors, pairs.edges.source.count);
    ns_share(context, threads, pairs.edges.source.count, EDGES_PER_TURN, anchor_edges, &job);
    return NS_OK;
}

NS_TASK(describe_edges, pairs_job) {
    const int64_t *own = job->given_anchors, *other = own + job->pairs.edges.source.count;
    for (int64_t edge = begin; edge < end; edge++) {
        ns_segment source = end_of(job->pairs, 0, edge), target = end_of(job->pairs, 1, edge);
        ns_describe_subedges(source, target, own[edge] - source.first, other[edge] - target.first,
                             job->rules, job->words + part * job->room, job->offsets + 7 * edge);
    }
}

ns_status ns_cpu_subedge_offsets(ns_context *context, ns_segment_pairs pairs, ns_ints anchors,
                                 ns_subedge_rules rules, ns_result *offsets) {
    pairs_job job = {.pairs = pairs, .given_anchors = anchors.data, .rules = rules};
    int threads = 1;
    NS_TRY(check_pairs(context, &job, &threads));
    NS_RESULT(context, job.offsets, offsets, pairs.edges.source.count);
    NS_SCRATCH(context, job.words, threads * job.room);
    ns_share(context, threads, pairs.edges.source.count, EDGES_PER_TURN, describe_edges, &job);
    return NS_OK;
}
