/* Attention over the edges of a graph: the checks, and the choice of a float type. */
#include "common/attention.h"
#include "cpu/attention/passes.h"
#include "cpu/kernels.h"
#include "cpu/primitives/runtime.h"

typedef struct {
    const ns_sorted_edges *edges;
    uint8_t *seen; /* A flag for each edge that `order` holds. Only the backward pass needs it. */
    uint8_t is_unsound;
} check_job;

NS_TASK(check_nodes, check_job) {
    const ns_sorted_edges *edges = job->edges;
    int64_t nodes = edges->pointers.count - 1, count = edges->targets.count;
    bool is_sound = true;
    for (int64_t i = begin; i < end; i++) {
        is_sound &= ns_pointer_is_sound(edges->pointers.data, nodes, count, i);
        if (!job->seen) continue;
        is_sound &= ns_pointer_is_sound(edges->target_pointers.data, nodes, count, i);
    }
    if (!is_sound) ns_raise_flag(&job->is_unsound);
}

NS_TASK(check_edges, check_job) {
    ns_sorted_edges edges = *job->edges;
    const int64_t *targets = edges.targets.data, *order = edges.order.data;
    int64_t faults = 0;
    for (int64_t at = begin; at < end; at++) {
        faults += !ns_within(targets[at], edges.pointers.count - 1);
        faults += !ns_within(order[at], edges.order.count);
    }
    uint8_t *seen = job->seen;
    for (int64_t at = begin; seen && !faults && at < end; at++) {
        ns_raise_flag(seen + order[at]);
        faults += !ns_incoming_is_sound(&edges, at);
    }
    if (faults) ns_raise_flag(&job->is_unsound);
}

static ns_status check_sorted_edges(ns_context *context, const ns_sorted_edges *edges,
                                    bool is_backward) {
    check_job job = {edges, NULL, 0};
    int64_t count = edges->order.count;
    if (is_backward) {
        NS_SCRATCH(context, job.seen, count);
        memset(job.seen, 0, (size_t)count);
    }
    ns_for(context, edges->pointers.count, check_nodes, &job);
    ns_for(context, count, check_edges, &job);
    bool lacks_an_edge = is_backward && memchr(job.seen, 0, (size_t)count);
    return job.is_unsound || lacks_an_edge ? ns_fail_sorted_edges(context) : NS_OK;
}

ns_status ns_cpu_graph_attention(ns_context *context, ns_attention given, ns_result *out,
                                 ns_result *softmax) {
    NS_TRY(check_sorted_edges(context, &given.edges, false));
    return (given.type == NS_F32 ? ns_attend_float : ns_attend_double)(context, given, out,
                                                                       softmax);
}

ns_status ns_cpu_graph_attention_backward(ns_context *context, ns_attention given,
                                          ns_attended attended, ns_attention_gradients out) {
    NS_TRY(check_sorted_edges(context, &given.edges, true));
    return (given.type == NS_F32 ? ns_attend_backward_float
                                 : ns_attend_backward_double)(context, given, attended, out);
}
