/* Sampling a graph hop by hop. A hop runs in phases that each prefetch: pick the edges, read their
 * sources, and number those. */
#include "cpu/kernels.h"
#include "cpu/pick.h"
#include "cpu/scan.h"
#include "cpu/subset.h"

enum { PREFETCH_DISTANCE = 16, DROPPED = -1 };

/* Numbers nodes by first appearance. A slot holds a node's number plus 1. The table is a hash
 * table, or has a slot for each node of the graph once that is about as small. */
typedef struct {
    int64_t *nodes, count, limit;
    int64_t *slots;
    int shift; /* Of the hash; 0 without one. */
} numbering;

NS_INLINE uint64_t home_of(const numbering *known, int64_t node) {
    return known->shift ? ((uint64_t)node * NS_GOLDEN_GAMMA) >> known->shift : (uint64_t)node;
}

NS_INLINE int64_t *slot_of(const numbering *known, int64_t node) {
    uint64_t at = home_of(known, node);
    while (known->shift && known->slots[at] && known->nodes[known->slots[at] - 1] != node) {
        at = (at + 1) & (UINT64_MAX >> known->shift);
    }
    return &known->slots[at];
}

static ns_status reserve(ns_context *context, numbering *known, int64_t more, int64_t graph_nodes) {
    int64_t most = ns_min(ns_min(known->count + more, graph_nodes), known->limit),
            *old = known->nodes;
    /* One more, which is written before it is known whether a node is new. */
    NS_SCRATCH(context, known->nodes, most + 1);
    if (old) memcpy(known->nodes, old, (size_t)known->count * sizeof *old);
    context->release(context, old);
    if (known->slots && !known->shift) return NS_OK;

    int bits = ns_bit_width((uint64_t)most) + 1;
    known->shift = graph_nodes <= (int64_t)4 << bits ? 0 : 64 - bits;
    int64_t size = known->shift ? (int64_t)1 << bits : graph_nodes;
    context->release(context, known->slots);
    NS_SCRATCH(context, known->slots, size);
    memset(known->slots, 0, (size_t)size * sizeof *known->slots);
    for (int64_t i = 0; i < known->count; i++) *slot_of(known, known->nodes[i]) = i + 1;
    return NS_OK;
}

/* Replaces nodes by their numbers, or by DROPPED once the limit admits no more. Gives how many
 * stay. */
static int64_t number(numbering *shared, int64_t *nodes, int64_t count) {
    numbering known = *shared;
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t node = nodes[i], ahead = nodes[ns_min(i + PREFETCH_DISTANCE, count - 1)];
        __builtin_prefetch(&known.slots[home_of(&known, ns_max(ahead, 0))], 1);
        if (node == DROPPED) continue;
        int64_t *slot = slot_of(&known, node),
                admitted = (*slot == 0) & (known.count < known.limit);
        known.nodes[known.count] = node;
        known.count += admitted;
        *slot |= known.count & -admitted;
        nodes[i] = *slot - 1;
        kept += *slot != 0;
    }
    *shared = known;
    return kept;
}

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
        int64_t most_slots, work, bad_position, bad_edge;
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

NS_TASK(pick_edges, hop_job) {
    ns_picker picker = job->picker;
    picker.room += part * job->room_each;
    picker.bad_edge = job->parts[part].bad_edge;
    const ns_graph *graph = picker.graph;
    const int64_t *pointers = job->now->pointers, *frontier = job->frontier;
    for (int64_t i = begin; i < end; i++) {
        prefetch_entry(graph->colptr, frontier[ns_min(i + 8, end - 1)]);
        if (graph->edge_weight.data) {
            prefetch_entry(graph->edge_weight,
                           ns_entry(graph->colptr, frontier[ns_min(i + 2, end - 1)]));
        }
        ns_pick_edges(&picker, frontier[i], job->now->edges + pointers[i],
                      pointers[i + 1] - pointers[i]);
    }
    job->parts[part].bad_edge = picker.bad_edge;
}

NS_TASK(read_sources, hop_job) {
    ns_matrix row = job->picker.graph->row;
    const int64_t *edges = job->now->edges, nodes = ns_node_count(job->picker.graph);
    int64_t *sources = job->now->sources;
    for (int64_t i = begin; i < end; i++) {
        prefetch_entry(row, ns_max(edges[ns_min(i + 2 * (int64_t)PREFETCH_DISTANCE, end - 1)], 0));
        sources[i] = edges[i] == NS_NO_EDGE ? DROPPED : ns_entry(row, edges[i]);
        if (edges[i] != NS_NO_EDGE && !ns_within(sources[i], nodes)) {
            job->parts[part].bad_edge = ns_min(job->parts[part].bad_edge, edges[i]);
        }
    }
}

static ns_status check_edges(ns_context *context, const hop_job *job) {
    int64_t edge = INT64_MAX;
    for (int part = 0; part < NS_MAX_PARTS; part++) edge = ns_min(edge, job->parts[part].bad_edge);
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
                          ns_load_real(weights.data, weights.type, at));
}

static ns_status expand(ns_context *context, ns_picker picker, numbering *known, hop *now) {
    const ns_graph *graph = picker.graph;
    hop_job job = {.picker = picker, .frontier = known->nodes + now->first, .now = now};
    for (int part = 0; part < NS_MAX_PARTS; part++) {
        job.parts[part].bad_position = job.parts[part].bad_edge = INT64_MAX;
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

    /* Fewer threads rather than more room than the slots themselves take. */
    int parts = (int)ns_min(ns_parts(context, work), 1 + slots / ns_subset_room(most_slots));
    job.room_each = picker.fanout == NS_ALL_EDGES ? 0 : ns_subset_room(most_slots) + 8;
    NS_SCRATCH(context, job.picker.room, parts * job.room_each);
    NS_SCRATCH(context, now->edges, slots);
    NS_SCRATCH(context, now->sources, slots);
    ns_share(context, parts, now->expanded, now->expanded / parts / 16, pick_edges, &job);
    context->release(context, job.picker.room);
    NS_TRY(check_edges(context, &job));
    ns_for(context, slots, read_sources, &job);
    NS_TRY(check_edges(context, &job));

    NS_TRY(reserve(context, known, slots, ns_node_count(graph)));
    now->kept = number(known, now->sources, slots);
    return NS_OK;
}

typedef struct {
    int64_t *src, *dst, *edge_id;
} edge_lists;

static void append_hop(const hop *done, edge_lists *out) {
    edge_lists to = *out;
    for (int64_t i = 0; i < done->expanded; i++) {
        for (int64_t slot = done->pointers[i], stop = done->pointers[i + 1]; slot < stop; slot++) {
            if (done->sources[slot] == DROPPED) continue;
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
    numbering known = {.limit = INT64_MAX};
    NS_TRY(reserve(context, &known, seeds.count, ns_node_count(&graph)));
    number(&known, starts, seeds.count);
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
                            .seed = fanout.seed};
        NS_TRY(expand(context, picker, &known, &hops[h]));
        nodes_per_hop[h + 1] = known.count - before;
        edges += edges_per_hop[h] = hops[h].kept;
    }

    context->release(context, known.slots);
    edge_lists lists;
    NS_RESULT(context, nodes, out.nodes, known.count);
    NS_RESULT(context, lists.src, out.src, edges);
    NS_RESULT(context, lists.dst, out.dst, edges);
    NS_RESULT(context, lists.edge_id, out.edge_id, edges);
    memcpy(nodes, known.nodes, (size_t)known.count * sizeof *nodes);
    for (int h = 0; h < fanout.hops; h++) append_hop(&hops[h], &lists);
    return NS_OK;
}
