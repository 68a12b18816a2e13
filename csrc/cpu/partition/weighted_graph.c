#include "cpu/partition/weighted_graph.h"

#include "cpu/primitives/scan.h"

typedef struct {
    ns_partition_inputs in;
    const ns_energy *energy;
    ns_weighted_graph from, to;
    const int32_t *labels;
    int32_t *members, *ends; /* Of each group, and where they end. */
    uint32_t *places;
    int64_t entries[NS_MAX_PARTS];
} graph_job;

ns_status ns_make_places(ns_context *context, int threads, int64_t keys, uint32_t **places) {
    NS_SCRATCH(context, *places, threads * keys);
    memset(*places, 0, (size_t)(threads * keys) * sizeof **places);
    return NS_OK;
}

void ns_release_graph(ns_context *context, ns_weighted_graph graph) {
    context->release(context, graph.begins);
    context->release(context, graph.weights);
    context->release(context, graph.degrees);
    context->release(context, graph.neighbors);
}

/* A thread's table has an entry for each node, so a sparse graph gets few threads. */
static int threads_for(const ns_context *context, int64_t entries, int64_t nodes) {
    return (int)ns_min(ns_threads(context, entries), 1 + 2 * entries / (nodes + 1));
}

/* `begins` holds each node's room, and becomes where it starts. */
static ns_status make_room(ns_context *context, ns_weighted_graph *graph) {
    int64_t room = ns_prefix_sum(context, graph->begins, graph->nodes);
    graph->begins[graph->nodes] = room;
    NS_SCRATCH(context, graph->degrees, graph->nodes);
    NS_SCRATCH(context, graph->neighbors, room);
    NS_SCRATCH(context, graph->weights, room);
    return NS_OK;
}

static ns_weighted_graph finish(ns_context *context, graph_job *job) {
    context->release(context, job->places);
    job->to.entries = ns_prefix_sum_serial(job->entries, NS_MAX_PARTS);
    return job->to;
}

/* Each thread reads all the edges, and takes the ends in its span of the nodes. */
NS_TASK(count_ends, graph_job) {
    const int64_t *sources = job->in.edges.source.data, *targets = job->in.edges.target.data;
    int64_t *counts = job->to.begins;
    for (int64_t node = begin; node < end; node++) counts[node] = 0;
    for (int64_t e = 0; e < job->in.edges.source.count; e++) {
        int64_t a = sources[e], b = targets[e];
        if (a != b && ns_within(a - begin, end - begin)) counts[a]++;
        if (a != b && ns_within(b - begin, end - begin)) counts[b]++;
    }
}

NS_TASK(list_ends, graph_job) {
    ns_weighted_graph graph = job->to;
    ns_edges edges = job->in.edges;
    if (begin == end) return;
    for (int64_t e = 0; e < edges.source.count; e++) {
        int64_t ends[] = {edges.source.data[e], edges.target.data[e]};
        int64_t weight = ns_fixed_edge(job->energy, job->in.edge_weight, e);
        for (int side = 0; side < 2 && ends[0] != ends[1]; side++) {
            if (!ns_within(ends[side] - begin, end - begin)) continue;
            int64_t at = graph.begins[ends[side]]++;
            graph.neighbors[at] = (int32_t)ends[1 - side];
            graph.weights[at] = weight;
        }
    }
    /* Repeats are added up in place. Each begin has by now moved to its list's end. */
    ns_tally tally = {job->places + part * graph.nodes, NULL, NULL, 0};
    int64_t first = job->entries[part], entries = 0;
    for (int64_t node = begin; node < end; node++) {
        int64_t stop = graph.begins[node];
        tally = (ns_tally){tally.places, graph.neighbors + first, graph.weights + first, 0};
        for (int64_t at = first; at < stop; at++) {
            ns_add_weight(&tally, graph.neighbors[at], graph.weights[at]);
        }
        graph.begins[node] = first;
        entries += graph.degrees[node] = (int32_t)tally.size;
        first = stop;
    }
    job->entries[part] = entries;
}

NS_TASK(note_start, graph_job) {
    if (begin < end) job->entries[part] = job->to.begins[begin];
}

ns_status ns_graph_of_edges(ns_context *context, ns_partition_inputs in, const ns_energy *energy,
                            ns_weighted_graph *graph) {
    int64_t nodes = in.x.rows;
    graph_job job = {.in = in, .energy = energy, .to = {.nodes = nodes}};
    int threads = threads_for(context, in.edges.source.count, nodes);
    NS_SCRATCH(context, job.to.begins, nodes + 1);
    ns_split(context, threads, nodes, count_ends, &job);
    NS_TRY(make_room(context, &job.to));
    NS_TRY(ns_make_places(context, threads, nodes, &job.places));
    ns_split(context, threads, nodes, note_start, &job);
    ns_split(context, threads, nodes, list_ends, &job);
    *graph = finish(context, &job);
    return NS_OK;
}

/* The lists of a span are packed from its start, so that most of the room stays untouched. */
NS_TASK(join_lists, graph_job) {
    ns_weighted_graph from = job->from, to = job->to;
    const int32_t *labels = job->labels;
    if (begin == end) return;
    int64_t start = to.begins[begin], first = start;
    for (int64_t group = begin; group < end; group++) {
        ns_tally tally = {job->places + part * to.nodes, to.neighbors + first, to.weights + first,
                          0};
        for (int64_t m = group ? job->ends[group - 1] : 0; m < job->ends[group]; m++) {
            int64_t node = job->members[m], at = from.begins[node];
            __builtin_prefetch(from.neighbors +
                               from.begins[job->members[ns_min(m + 4, from.nodes - 1)]]);
            for (int64_t stop = at + from.degrees[node]; at < stop; at++) {
                int32_t other = labels[from.neighbors[at]];
                if (other != group) ns_add_weight(&tally, other, from.weights[at]);
            }
        }
        to.begins[group] = first;
        first += to.degrees[group] = (int32_t)tally.size;
    }
    job->entries[part] += first - start;
}

ns_status ns_contract(ns_context *context, ns_weighted_graph graph, const int32_t *labels,
                      int64_t count, ns_weighted_graph *out) {
    graph_job job = {.from = graph, .to = {.nodes = count}, .labels = labels};
    NS_SCRATCH(context, job.to.begins, count + 1);
    NS_SCRATCH(context, job.ends, count + 1);
    NS_SCRATCH(context, job.members, graph.nodes);
    memset(job.to.begins, 0, (size_t)count * sizeof *job.to.begins);
    memset(job.ends, 0, (size_t)(count + 1) * sizeof *job.ends);
    for (int64_t node = 0; node < graph.nodes; node++) {
        job.to.begins[labels[node]] += graph.degrees[node];
        job.ends[labels[node] + 1]++;
    }
    for (int64_t group = 0; group < count; group++) job.ends[group + 1] += job.ends[group];
    for (int32_t node = 0; node < graph.nodes; node++) job.members[job.ends[labels[node]]++] = node;

    int threads = threads_for(context, graph.entries, count);
    NS_TRY(make_room(context, &job.to));
    NS_TRY(ns_make_places(context, threads, count, &job.places));
    ns_share(context, threads, count, ns_ceil_div(count, (int64_t)4 * threads), join_lists, &job);
    context->release(context, job.members);
    context->release(context, job.ends);
    *out = finish(context, &job);
    return NS_OK;
}
