/* Sampling a graph hop by hop. A hop runs in phases that each prefetch: count the slots, pick the
 * edges, and number their sources. */
#include "cpu/graph/edge_picking.h"
#include "cpu/graph/node_numbering.h"
#include "cpu/kernels.h"
#include "cpu/primitives/scan.h"
#include "cpu/primitives/uniform_subset.h"

enum { PREFETCH_DISTANCE = 32, LAG = 64 };

/* The expanded node first + i has the slots from pointers[i] in `edges` and `sources`. */
typedef struct {
    int64_t first, expanded, kept;
    int64_t *pointers, *edges, *sources;
} hop;

typedef struct {
    ns_picker picker;
    const int64_t *frontier;
    hop *now;
    int64_t room_each;
    struct {
        int64_t most_slots, work, bad_position, bad_edge, bad_source;
    } parts[NS_MAX_PARTS];
} hop_job;

NS_INLINE void prefetch_entry(ns_matrix column, int64_t i) {
    __builtin_prefetch((const char *)column.data + i * ns_type_bytes(column.type));
}

NS_TASK(count_slots, hop_job) {
    ns_graph graph = *job->picker.graph;
    bool scans = ns_is_weighted(&graph) || graph.edge_mask;
    int64_t most = 0, work = 0;
    for (int64_t i = begin; i < end; i++) {
        prefetch_entry(graph.colptr, job->frontier[ns_min(i + PREFETCH_DISTANCE, end - 1)]);
        int64_t degree = ns_degree(&graph, job->frontier[i]);
        if (degree < 0) {
            job->parts[part].bad_position = i;
            return;
        }
        int64_t slots = ns_fanout_count(job->picker.fanout, job->picker.replace, degree);
        job->now->pointers[i] = slots;
        most = ns_max(most, slots);
        work += scans ? degree + slots : slots;
    }
    job->parts[part].most_slots = most;
    job->parts[part].work = work;
}

NS_INLINE void read_sources(hop_job *job, int64_t begin, int64_t end, int part) {
    ns_matrix row = job->picker.graph->row;
    const int64_t *edges = job->now->edges, nodes = ns_node_count(job->picker.graph);
    int64_t *sources = job->now->sources;
    for (int64_t i = begin; i < end; i++) {
        sources[i] = edges[i] == NS_NO_EDGE ? NS_DROPPED : ns_entry(row, edges[i]);
        if (edges[i] != NS_NO_EDGE && !ns_within(sources[i], nodes)) {
            job->parts[part].bad_source = ns_min(job->parts[part].bad_source, edges[i]);
        }
    }
}

/* Picks for one node, fetches for the next few, and reads the sources of an earlier one, so that
 * drawing hides the waits for memory. */
NS_TASK(pick_edges, hop_job) {
    ns_picker picker = job->picker;
    picker.room += part * job->room_each;
    picker.bad_edge = job->parts[part].bad_edge;
    const ns_graph *graph = picker.graph;
    const int64_t *pointers = job->now->pointers, *frontier = job->frontier;
    int64_t *edges = job->now->edges, read = pointers[begin];
    for (int64_t i = begin; i < end; i++) {
        prefetch_entry(graph->colptr, frontier[ns_min(i + 8, end - 1)]);
        if (graph->edge_weight.data) {
            int64_t first = ns_entry(graph->colptr, frontier[ns_min(i + 2, end - 1)]);
            for (int64_t j = 0; j < 64; j += 16) prefetch_entry(graph->edge_weight, first + j);
        }
        ns_pick_edges(&picker, frontier[i], edges + pointers[i], pointers[i + 1] - pointers[i]);
        for (int64_t slot = pointers[i]; slot < pointers[i + 1]; slot++) {
            prefetch_entry(graph->row, ns_max(edges[slot], 0));
        }
        for (; read + 2 * (int64_t)LAG <= pointers[i + 1]; read += LAG)
            read_sources(job, read, read + LAG, part);
    }
    read_sources(job, read, pointers[end], part);
    job->parts[part].bad_edge = picker.bad_edge;
}

static ns_status check_edges(ns_context *context, const hop_job *job) {
    int64_t edge = INT64_MAX, of_source = INT64_MAX;
    for (int part = 0; part < NS_MAX_PARTS; part++) {
        edge = ns_min(edge, job->parts[part].bad_edge);
        of_source = ns_min(of_source, job->parts[part].bad_source);
    }
    if (edge == INT64_MAX) edge = of_source;
    if (edge == INT64_MAX) return NS_OK;
    const ns_graph *graph = job->picker.graph;
    double cause = ns_weight_of_edge(graph, edge);
    int64_t source = ns_entry(graph->row, edge);
    if (cause != NS_BAD_EDGE_WEIGHT && cause != NS_BAD_NODE_WEIGHT) {
        return ns_fail_index(context, "row", edge, source, ns_node_count(graph));
    }
    bool of_edge = cause == NS_BAD_EDGE_WEIGHT;
    ns_matrix weights = of_edge ? graph->edge_weight : graph->node_weight;
    int64_t at = of_edge ? edge : source;
    return ns_fail_weight(context, of_edge ? "edge_weight" : "node_weight", at,
                          ns_load_float(weights.data, weights.type, at));
}

static ns_status expand(ns_context *context, ns_picker picker, ns_numbering *known, hop *now) {
    const ns_graph *graph = picker.graph;
    hop_job job = {.picker = picker, .frontier = known->nodes + now->first, .now = now};
    for (int part = 0; part < NS_MAX_PARTS; part++) {
        job.parts[part].bad_position = job.parts[part].bad_edge = job.parts[part].bad_source =
            INT64_MAX;
    }
    NS_SCRATCH(context, now->pointers, now->expanded + 1);
    ns_for(context, now->expanded, count_slots, &job);
    int64_t most_slots = 0, work = 0;
    for (int part = 0; part < NS_MAX_PARTS; part++) {
        if (job.parts[part].bad_position != INT64_MAX) {
            int64_t node = job.frontier[job.parts[part].bad_position];
            return ns_fail_segment(context, "colptr", node, ns_entry(graph->colptr, node),
                                   ns_entry(graph->colptr, node + 1), graph->row.rows);
        }
        most_slots = ns_max(most_slots, job.parts[part].most_slots);
        work += job.parts[part].work;
    }
    int64_t slots = now->pointers[now->expanded] =
        ns_prefix_sum(context, now->pointers, now->expanded);

    /* Use fewer threads where their scratch would outgrow the slots themselves. */
    int threads = (int)ns_min(ns_threads(context, work), 1 + slots / ns_subset_room(most_slots));
    job.room_each = picker.fanout == NS_ALL_EDGES ? 0 : ns_subset_room(most_slots) + 8;
    NS_SCRATCH(context, job.picker.room, threads * job.room_each);
    NS_SCRATCH(context, now->edges, slots);
    NS_SCRATCH(context, now->sources, slots);
    ns_share(context, threads, now->expanded,
             threads == 1 ? now->expanded : now->expanded / threads / 16, pick_edges, &job);
    context->release(context, job.picker.room);
    NS_TRY(check_edges(context, &job));

    NS_TRY(ns_reserve_numbers(context, known, slots, ns_node_count(graph)));
    now->kept = ns_number_nodes(known, now->sources, slots);
    return NS_OK;
}

typedef struct {
    int64_t *src, *dst, *edge_id;
} edge_lists;

static void append_hop(const hop *done, edge_lists *out) {
    edge_lists to = *out;
    for (int64_t i = 0; i < done->expanded; i++) {
        for (int64_t slot = done->pointers[i], stop = done->pointers[i + 1]; slot < stop; slot++) {
            if (done->sources[slot] == NS_DROPPED) continue;
            *to.src++ = done->sources[slot];
            *to.dst++ = done->first + i;
            *to.edge_id++ = done->edges[slot];
        }
    }
    *out = to;
}

ns_status ns_cpu_neighbor_sample(ns_context *context, ns_graph graph, ns_ints seeds,
                                 ns_fanout fanout, ns_neighbors out) {
    NS_TRY(ns_check_indices(context, seeds, ns_node_count(&graph), NULL));
    int64_t *nodes_per_hop, *edges_per_hop, *starts, *nodes, edges = 0;
    hop *hops;
    NS_RESULT(context, nodes_per_hop, out.nodes_per_hop, fanout.hops + 1);
    NS_RESULT(context, edges_per_hop, out.edges_per_hop, fanout.hops);
    NS_SCRATCH(context, hops, fanout.hops);
    NS_SCRATCH(context, starts, seeds.count);
    memcpy(starts, seeds.data, (size_t)seeds.count * sizeof *starts);
    ns_numbering known = {.limit = INT64_MAX};
    NS_TRY(ns_reserve_numbers(context, &known, seeds.count, ns_node_count(&graph)));
    ns_number_nodes(&known, starts, seeds.count);
    if (known.count > fanout.max_nodes)
        return ns_fail_seeds(context, known.count, fanout.max_nodes);
    known.limit = fanout.max_nodes;

    nodes_per_hop[0] = known.count;
    for (int h = 0; h < fanout.hops; h++) {
        int64_t before = known.count;
        hops[h] = (hop){.first = before - nodes_per_hop[h], .expanded = nodes_per_hop[h]};
        ns_picker picker = {.graph = &graph,
                            .fanout = fanout.fanouts[h],
                            .replace = fanout.replace,
                            .avx2 = context->avx2,
                            .seed = fanout.seed};
        NS_TRY(expand(context, picker, &known, &hops[h]));
        nodes_per_hop[h + 1] = known.count - before;
        edges += edges_per_hop[h] = hops[h].kept;
    }

    edge_lists lists;
    NS_RESULT(context, nodes, out.nodes, known.count);
    NS_RESULT(context, lists.src, out.src, edges);
    NS_RESULT(context, lists.dst, out.dst, edges);
    NS_RESULT(context, lists.edge_id, out.edge_id, edges);
    memcpy(nodes, known.nodes, (size_t)known.count * sizeof *nodes);
    for (int h = 0; h < fanout.hops; h++) append_hop(&hops[h], &lists);
    return NS_OK;
}
