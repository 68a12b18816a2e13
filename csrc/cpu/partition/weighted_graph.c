#include "cpu/partition/weighted_graph.h"

#include "cpu/primitives/span_sort.h"

void ns_release_graph(ns_context *context, ns_weighted_graph graph) {
    context->release(context, graph.begins);
    context->release(context, graph.weights);
    context->release(context, graph.degrees);
    context->release(context, graph.neighbors);
}

/* A graph that threads are filling. Each has a tally's table of places. */
typedef struct {
    ns_weighted_graph graph;
    int threads;
    uint32_t *places;
    _Atomic int64_t entries;
} draft;

static ns_status begin_graph(ns_context *context, int64_t nodes, int64_t room, draft *to) {
    to->graph.nodes = nodes;
    /* A thread's table has an entry for each node, so a sparse graph gets few threads. */
    to->threads =
        (int)ns_min(ns_threads(context, NS_ENTRY_WORK * room), 1 + 2 * room / (nodes + 1));
    NS_SCRATCH(context, to->graph.begins, nodes);
    NS_SCRATCH(context, to->graph.degrees, nodes);
    NS_SCRATCH(context, to->graph.neighbors, room);
    NS_SCRATCH(context, to->graph.weights, room);
    NS_SCRATCH(context, to->places, to->threads * nodes);
    return NS_OK;
}

static ns_weighted_graph finish_graph(ns_context *context, draft *to) {
    context->release(context, to->places);
    to->graph.entries = to->entries;
    return to->graph;
}

/* ---- From a list of edges ---- */

typedef struct {
    const ns_energy *energy;
    ns_matrix weights;
    const int64_t *ends[2];
    ns_span_sort sorted[2]; /* The edges, by each of their ends. */
    draft to;
} edges_job;

NS_INLINE void count_ends(const edges_job *job, int side, int64_t span) {
    const int64_t *ends = job->ends[side];
    int64_t *counts = job->to.graph.begins;
    for (int64_t chunk = 0; chunk < job->sorted[side].chunks; chunk++) {
        ns_run run = ns_run_of(&job->sorted[side], chunk, span);
        for (int64_t i = 0; i < run.count; i++) counts[ends[ns_position_in(run, i)]]++;
    }
}

/* Each node's begin moves on to the end of its list. */
NS_INLINE void list_ends(const edges_job *job, int side, int64_t span) {
    const int64_t *ends = job->ends[side], *others = job->ends[1 - side];
    ns_weighted_graph graph = job->to.graph;
    ns_energy energy = *job->energy;
    ns_matrix weights = job->weights;
    for (int64_t chunk = 0; chunk < job->sorted[side].chunks; chunk++) {
        ns_run run = ns_run_of(&job->sorted[side], chunk, span);
        for (int64_t i = 0; i < run.count; i++) {
            int64_t edge = ns_position_in(run, i), at = graph.begins[ends[edge]]++;
            graph.neighbors[at] = (int32_t)others[edge];
            graph.weights[at] = ns_fixed_edge(&energy, weights, edge);
        }
    }
}

/* Makes the lists of one span of the nodes. */
NS_TASK(list_neighbors, edges_job) {
    ns_weighted_graph graph = job->to.graph;
    int64_t span = begin >> job->sorted[0].shift, entries = 0;
    int64_t first = ns_keys_before(&job->sorted[0], span) + ns_keys_before(&job->sorted[1], span);
    memset(graph.begins + begin, 0, (size_t)(end - begin) * sizeof *graph.begins);
    for (int side = 0; side < 2; side++) count_ends(job, side, span);
    for (int64_t node = begin, start = first; node < end; node++) {
        int64_t size = graph.begins[node];
        graph.begins[node] = start;
        start += size;
    }
    for (int side = 0; side < 2; side++) list_ends(job, side, span);
    /* Repeats are added up in place, and self-loops dropped. */
    for (int64_t node = begin; node < end; node++) {
        int64_t stop = graph.begins[node];
        ns_tally tally = {job->to.places + part * graph.nodes, graph.neighbors + first,
                          graph.weights + first, 0};
        for (int64_t at = first; at < stop; at++) {
            int32_t other = graph.neighbors[at];
            if (other != node) ns_add_weight(&tally, other, graph.weights[at]);
        }
        graph.begins[node] = first;
        entries += graph.degrees[node] = (int32_t)tally.size;
        first = stop;
    }
    job->to.entries += entries;
}

ns_status ns_graph_of_edges(ns_context *context, ns_partition_inputs in, const ns_energy *energy,
                            ns_weighted_graph *graph) {
    int64_t nodes = in.x.rows, count = in.edges.source.count;
    /* Targets go first, so that sorted edges give sorted lists. */
    edges_job job = {.energy = energy,
                     .weights = in.edge_weight,
                     .ends = {in.edges.target.data, in.edges.source.data}};
    NS_TRY(begin_graph(context, nodes, 2 * count, &job.to));
    for (int side = 0; side < 2; side++) {
        NS_TRY(ns_sort_by_span(context, (ns_matrix){job.ends[side], NS_I64, count, 1}, nodes,
                               job.to.threads, &job.sorted[side]));
    }
    ns_share(context, job.to.threads, nodes, (int64_t)1 << job.sorted[0].shift, list_neighbors,
             &job);
    for (int side = 0; side < 2; side++) ns_release_span_sort(context, job.sorted[side]);
    *graph = finish_graph(context, &job.to);
    return NS_OK;
}

/* ---- From a finer graph ---- */

typedef struct {
    ns_weighted_graph from;
    ns_groups groups;
    draft to;
    _Atomic int64_t room_taken;
} contract_job;

/* A range takes room for all its members' entries, and packs its lists from the start of that, so
 * most of the room stays untouched. */
NS_TASK(join_lists, contract_job) {
    ns_weighted_graph from = job->from, to = job->to.graph;
    const int32_t *labels = job->groups.labels, *starts = job->groups.starts;
    const int32_t *members = job->groups.members;
    begin = ns_group_from(&job->groups, begin);
    end = ns_group_from(&job->groups, end);
    int64_t room = 0;
    for (int64_t m = starts[begin]; m < starts[end]; m++) room += from.degrees[members[m]];
    int64_t start = (job->room_taken += room) - room, first = start;
    for (int64_t group = begin; group < end; group++) {
        ns_tally tally = {job->to.places + part * to.nodes, to.neighbors + first,
                          to.weights + first, 0};
        for (int64_t m = starts[group]; m < starts[group + 1]; m++) {
            int64_t node = members[m], at = from.begins[node];
            int64_t later = from.begins[members[ns_min(m + 4, from.nodes - 1)]];
            __builtin_prefetch(from.neighbors + later);
            for (int64_t stop = at + from.degrees[node]; at < stop; at++) {
                int32_t other = labels[from.neighbors[at]];
                if (other != group) ns_add_weight(&tally, other, from.weights[at]);
            }
        }
        to.begins[group] = first;
        first += to.degrees[group] = (int32_t)tally.size;
    }
    job->to.entries += first - start;
}

ns_status ns_contract(ns_context *context, ns_weighted_graph graph, ns_groups groups,
                      ns_weighted_graph *out) {
    contract_job job = {.from = graph, .groups = groups};
    NS_TRY(begin_graph(context, groups.count, graph.entries, &job.to));
    ns_share_members(context, job.to.threads, &groups, join_lists, &job);
    *out = finish_graph(context, &job.to);
    return NS_OK;
}

/* ---- Connected parts ---- */

/* Threads share one union-find. A node's parent is always a lower node of its part, so any order of
 * the unions leaves the lowest one as the root. */
typedef struct {
    ns_weighted_graph graph;
    int32_t *labels, *parents;
} parts_job;

NS_INLINE int32_t parent_of(const int32_t *parents, int32_t node) {
    return __atomic_load_n(&parents[node], __ATOMIC_RELAXED);
}

NS_INLINE int32_t find_root(int32_t *parents, int32_t node) {
    for (int32_t parent; (parent = parent_of(parents, node)) != node;) {
        int32_t above = parent_of(parents, parent);
        if (above != parent) __atomic_store_n(&parents[node], above, __ATOMIC_RELAXED);
        node = above;
    }
    return node;
}

/* Returns what was then the root of both. */
NS_INLINE int32_t unite(int32_t *parents, int32_t a, int32_t b) {
    for (;;) {
        a = find_root(parents, a);
        b = find_root(parents, b);
        int32_t low = a < b ? a : b, high = a < b ? b : a;
        if (a == b || __atomic_compare_exchange_n(&parents[high], &high, low, false,
                                                  __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return low;
    }
}

NS_TASK(unite_neighbors, parts_job) {
    ns_weighted_graph graph = job->graph;
    int32_t *labels = job->labels, *parents = job->parents;
    for (int32_t node = (int32_t)begin; node < end; node++) {
        int32_t root = node, own = labels[node];
        for (int64_t at = graph.begins[node], stop = at + graph.degrees[node]; at < stop; at++) {
            int32_t other = graph.neighbors[at];
            if ((other < node) & (labels[other] == own) & (parent_of(parents, other) != root))
                root = unite(parents, root, other);
        }
    }
}

NS_TASK(label_by_root, parts_job) {
    for (int32_t node = (int32_t)begin; node < end; node++) {
        job->labels[node] = find_root(job->parents, node);
    }
}

void ns_split_into_parts(ns_context *context, ns_weighted_graph graph, int32_t *labels,
                         int32_t *parents) {
    parts_job job = {graph, labels, parents};
    ns_label_apart(context, parents, graph.nodes);
    ns_share_groups(context, graph.entries, graph.nodes, unite_neighbors, &job);
    ns_share_groups(context, 2 * graph.nodes, graph.nodes, label_by_root, &job);
}
