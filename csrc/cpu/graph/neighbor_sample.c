/* Sampling a graph hop by hop. A hop runs in phases that each prefetch: count the slots, pick the
 * edges, and number their sources. Each phase covers all edge types before the next begins, which
 * is the order in which a GPU finds bad input. */
#include "cpu/graph/edge_picking.h"
#include "cpu/graph/node_numbering.h"
#include "cpu/kernels.h"
#include "cpu/primitives/scan.h"
#include "cpu/primitives/uniform_subset.h"

enum { PREFETCH_DISTANCE = 32, LAG = 64 };

/* One hop along one edge type. The expanded node first + i draws in columns[i], and has the slots
 * from pointers[i] in `edges` and `sources`. */
typedef struct {
    ns_picker picker;
    int64_t first, expanded;
    int64_t slots, most_slots, work, bad_source, kept;
    ns_column *columns;
    int64_t *pointers, *edges, *sources;
} hop;

NS_INLINE void prefetch_entry(ns_matrix column, int64_t i) {
    __builtin_prefetch((const char *)column.data + i * ns_type_bytes(column.type));
}

/* ---- Counting ---- */

typedef struct {
    hop *now;
    const int64_t *frontier;
    struct {
        int64_t most_slots, work;
        bool is_malformed;
    } parts[NS_MAX_PARTS];
} count_job;

/* Fetches what the search among a column's times reads first, which is all of a short one. */
NS_INLINE void prefetch_times(const ns_graph *graph, ns_column in) {
    for (int64_t quarter = 0; quarter <= 4 && in.degree > 0; quarter++) {
        prefetch_entry(graph->edge_time, in.first + (in.degree - 1) * quarter / 4);
    }
}

NS_TASK(count_slots, count_job) {
    ns_graph graph = *job->now->picker.graph;
    ns_pick_rule rule = job->now->picker.rule;
    ns_column *columns = job->now->columns;
    for (int64_t i = begin; i < end; i++) {
        int64_t ahead = job->frontier[ns_min(i + PREFETCH_DISTANCE, end - 1)];
        prefetch_entry(graph.colptr, ns_node_of(rule.keys, ahead));
        columns[i] = ns_column_of(&graph, rule.keys, job->frontier[i]);
        if (columns[i].degree < 0) {
            job->parts[part].is_malformed = true;
            return;
        }
    }
    bool scans = ns_is_weighted(&graph) || graph.edge_mask;
    int64_t most = 0, work = 0;
    for (int64_t i = begin; i < end; i++) {
        if (graph.edge_time.data) {
            prefetch_times(&graph, columns[ns_min(i + 8, end - 1)]);
            columns[i] = ns_in_time(&graph, rule, columns[i]);
        }
        int64_t slots = ns_fanout_count(rule.fanout, rule.replace, columns[i].degree);
        job->now->pointers[i] = slots;
        most = ns_max(most, slots);
        work += scans ? columns[i].degree + slots : slots;
    }
    job->parts[part].most_slots = most;
    job->parts[part].work = work;
}

static ns_status fail_colptr(ns_context *context, const hop *now, const int64_t *frontier) {
    const ns_graph *graph = now->picker.graph;
    while (ns_column_of(graph, now->picker.rule.keys, *frontier).degree >= 0) frontier++;
    int64_t node = ns_node_of(now->picker.rule.keys, *frontier);
    return ns_fail_segment(context, "colptr", node, ns_entry(graph->colptr, node),
                           ns_entry(graph->colptr, node + 1), graph->row.rows);
}

static ns_status count_hop(ns_context *context, hop *now, const int64_t *frontier) {
    count_job job = {.now = now, .frontier = frontier};
    NS_SCRATCH(context, now->columns, now->expanded);
    NS_SCRATCH(context, now->pointers, now->expanded + 1);
    ns_for(context, now->expanded, count_slots, &job);
    for (int part = 0; part < NS_MAX_PARTS; part++) {
        if (job.parts[part].is_malformed) return fail_colptr(context, now, frontier);
        now->most_slots = ns_max(now->most_slots, job.parts[part].most_slots);
        now->work += job.parts[part].work;
    }
    now->slots = now->pointers[now->expanded] =
        ns_prefix_sum(context, now->pointers, now->expanded);
    return NS_OK;
}

/* ---- Picking ---- */

typedef struct {
    hop *now;
    uint64_t *room;
    int64_t room_each;
    struct {
        int64_t bad_edge, bad_source;
    } parts[NS_MAX_PARTS];
} pick_job;

/* Completes the keys in `sources`, which so far hold only their trees. */
NS_INLINE void read_sources(pick_job *job, int64_t begin, int64_t end, int part) {
    ns_matrix row = job->now->picker.graph->row;
    const int64_t *edges = job->now->edges, nodes = job->now->picker.graph->sources;
    int64_t *sources = job->now->sources;
    for (int64_t i = begin; i < end; i++) {
        int64_t node = edges[i] == NS_NO_EDGE ? NS_DROPPED : ns_entry(row, edges[i]);
        sources[i] = node == NS_DROPPED ? NS_DROPPED : sources[i] | node;
        if (edges[i] != NS_NO_EDGE && !ns_within(node, nodes)) {
            job->parts[part].bad_source = ns_min(job->parts[part].bad_source, edges[i]);
        }
    }
}

/* Picks for one node, fetches for the next few, and reads the sources of an earlier one, so that
 * drawing hides the waits for memory. */
NS_TASK(pick_edges, pick_job) {
    ns_picker picker = job->now->picker;
    picker.room = job->room + part * job->room_each;
    picker.bad_edge = job->parts[part].bad_edge;
    const ns_graph *graph = picker.graph;
    const ns_column *columns = job->now->columns;
    const int64_t *pointers = job->now->pointers;
    int64_t *edges = job->now->edges, *sources = job->now->sources, read = pointers[begin];
    for (int64_t i = begin; i < end; i++) {
        if (graph->edge_weight.data) {
            int64_t first = columns[ns_min(i + 2, end - 1)].first;
            for (int64_t j = 0; j < 64; j += 16) prefetch_entry(graph->edge_weight, first + j);
        }
        int64_t stop = pointers[i + 1];
        ns_pick_edges(&picker, columns[i], edges + pointers[i], stop - pointers[i]);
        int64_t tree = columns[i].key - ns_node_of(picker.rule.keys, columns[i].key);
        for (int64_t slot = pointers[i]; slot < stop; slot++) {
            prefetch_entry(graph->row, ns_max(edges[slot], 0));
            sources[slot] = tree;
        }
        for (; read + 2 * (int64_t)LAG <= stop; read += LAG)
            read_sources(job, read, read + LAG, part);
    }
    read_sources(job, read, pointers[end], part);
    job->parts[part].bad_edge = picker.bad_edge;
}

static ns_status fail_edge(ns_context *context, const ns_graph *graph, int64_t edge) {
    double cause = ns_weight_of_edge(graph, edge);
    int64_t source = ns_entry(graph->row, edge);
    if (cause != NS_BAD_EDGE_WEIGHT && cause != NS_BAD_NODE_WEIGHT) {
        return ns_fail_index(context, "row", edge, source, graph->sources);
    }
    bool of_edge = cause == NS_BAD_EDGE_WEIGHT;
    ns_matrix weights = of_edge ? graph->edge_weight : graph->node_weight;
    int64_t at = of_edge ? edge : source;
    return ns_fail_weight(context, of_edge ? "edge_weight" : "node_weight", at,
                          ns_load_float(weights.data, weights.type, at));
}

static ns_status pick_hop(ns_context *context, hop *now) {
    pick_job job = {.now = now};
    for (int part = 0; part < NS_MAX_PARTS; part++) {
        job.parts[part].bad_edge = job.parts[part].bad_source = INT64_MAX;
    }
    /* Use fewer threads where their scratch would outgrow the slots themselves. */
    int64_t room = ns_subset_room(now->most_slots);
    int threads = (int)ns_min(ns_threads(context, now->work), 1 + now->slots / room);
    job.room_each = now->picker.rule.fanout == NS_ALL_EDGES ? 0 : room + 8;
    NS_SCRATCH(context, job.room, threads * job.room_each);
    NS_SCRATCH(context, now->edges, now->slots);
    NS_SCRATCH(context, now->sources, now->slots);
    ns_share(context, threads, now->expanded,
             threads == 1 ? now->expanded : now->expanded / threads / 16, pick_edges, &job);
    context->release(context, job.room);
    context->release(context, now->columns);

    int64_t bad_edge = now->bad_source = INT64_MAX;
    for (int part = 0; part < NS_MAX_PARTS; part++) {
        bad_edge = ns_min(bad_edge, job.parts[part].bad_edge);
        now->bad_source = ns_min(now->bad_source, job.parts[part].bad_source);
    }
    return bad_edge == INT64_MAX ? NS_OK : fail_edge(context, now->picker.graph, bad_edge);
}

/* ---- Numbering ---- */

/* The keys of one type's nodes. Those from `first_new` have not been expanded. */
typedef struct {
    ns_numbering known;
    int64_t first_new, range;
} node_list;

typedef struct {
    ns_typed_graph graph;
    ns_sampling how;
    ns_keys keys;
    node_list *lists;
    hop *hops; /* For each hop, one for each edge type. */
} sampler;

static hop *hops_at(const sampler *sample, int h) {
    return sample->hops + (int64_t)h * sample->graph.edge_type_count;
}

static ns_status list_seeds(ns_context *context, const sampler *sample, int t, int64_t first_tree) {
    const ns_node_type *type = &sample->graph.node_types[t];
    NS_TRY(ns_check_indices(context, type->seeds, type->count, NULL));
    int64_t count = type->seeds.count, *keys;
    NS_SCRATCH(context, keys, count);
    for (int64_t i = 0; i < count; i++) {
        keys[i] =
            ns_key_of(sample->keys, sample->how.disjoint ? first_tree + i : 0, type->seeds.data[i]);
    }
    node_list *list = &sample->lists[t];
    *list = (node_list){.known.limit = INT64_MAX,
                        .range = ns_key_range(sample->keys, sample->how, type)};
    if (!sample->how.merges_seeds) {
        list->known.nodes = keys;
        list->known.count = count;
        return NS_OK;
    }
    NS_TRY(ns_reserve_numbers(context, &list->known, count, list->range));
    ns_number_nodes(&list->known, keys, count);
    list->known.limit = sample->how.max_nodes;
    if (list->known.count <= list->known.limit) return NS_OK;
    return ns_fail_seeds(context, list->known.count, list->known.limit);
}

/* Numbers the sources that a hop has found of the node type `t`. */
static ns_status number_sources(ns_context *context, const sampler *sample, int h, int t) {
    const ns_edge_type *types = sample->graph.edge_types;
    node_list *list = &sample->lists[t];
    hop *now = hops_at(sample, h);
    list->first_new = list->known.count;
    if (h == sample->how.hops) list->known.limit = list->known.count;
    int64_t slots = 0;
    for (int e = 0; e < sample->graph.edge_type_count; e++) {
        if (types[e].source_type == t) slots += now[e].slots;
    }
    if (slots == 0) return NS_OK;
    NS_TRY(ns_reserve_numbers(context, &list->known, slots, list->range));
    for (int e = 0; e < sample->graph.edge_type_count; e++) {
        if (types[e].source_type != t) continue;
        NS_TRY(ns_number_nodes_together(context, &list->known, now[e].sources, now[e].slots,
                                        &now[e].kept));
    }
    return NS_OK;
}

static ns_status take_hop(ns_context *context, const sampler *sample, int h) {
    ns_typed_graph graph = sample->graph;
    hop *now = hops_at(sample, h);
    for (int e = 0; e < graph.edge_type_count; e++) {
        const node_list *targets = &sample->lists[graph.edge_types[e].target_type];
        int64_t first = h == sample->how.hops ? 0 : targets->first_new;
        ns_picker picker = {.graph = &graph.edge_types[e].graph,
                            .rule = ns_rule_of_hop(graph, sample->how, sample->keys, e, h),
                            .avx2 = context->avx2};
        now[e] = (hop){.picker = picker, .first = first, .expanded = targets->known.count - first};
        NS_TRY(count_hop(context, &now[e], targets->known.nodes + first));
    }
    for (int e = 0; e < graph.edge_type_count; e++) NS_TRY(pick_hop(context, &now[e]));
    for (int e = 0; e < graph.edge_type_count; e++) {
        if (now[e].bad_source == INT64_MAX) continue;
        return fail_edge(context, now[e].picker.graph, now[e].bad_source);
    }
    for (int t = 0; t < graph.node_type_count; t++) NS_TRY(number_sources(context, sample, h, t));
    return NS_OK;
}

/* ---- Results ---- */

typedef struct {
    ns_keys keys;
    const int64_t *known;
    int64_t *nodes, *trees;
} nodes_job;

NS_TASK(split_keys, nodes_job) {
    nodes_job own = *job;
    for (int64_t i = begin; i < end; i++) own.nodes[i] = ns_node_of(own.keys, own.known[i]);
    for (int64_t i = begin; own.trees && i < end; i++)
        own.trees[i] = ns_tree_of(own.keys, own.known[i]);
}

static ns_status write_nodes(ns_context *context, const sampler *sample, int t) {
    const ns_node_type *type = &sample->graph.node_types[t];
    ns_numbering known = sample->lists[t].known;
    nodes_job job = {.keys = sample->keys, .known = known.nodes};
    NS_RESULT(context, job.nodes, type->nodes, known.count);
    if (sample->how.disjoint) NS_RESULT(context, job.trees, type->trees, known.count);
    ns_split(context, ns_parts(context, known.count / 4), known.count, split_keys, &job);
    return NS_OK;
}

typedef struct {
    int64_t *src, *dst, *edge_id;
} edge_lists;

typedef struct {
    const hop *done;
    edge_lists out;
    int64_t before[NS_MAX_PARTS];
} append_job;

NS_TASK(count_kept, append_job) {
    const hop *done = job->done;
    int64_t first = done->pointers[begin], stop = done->pointers[end], kept = stop - first;
    for (int64_t slot = first; done->kept < done->slots && slot < stop; slot++)
        kept -= done->sources[slot] == NS_DROPPED;
    job->before[part] = kept;
}

NS_TASK(copy_kept, append_job) {
    hop done = *job->done;
    edge_lists to = job->out;
    for (int64_t i = begin, at = job->before[part]; i < end; i++) {
        for (int64_t slot = done.pointers[i], stop = done.pointers[i + 1]; slot < stop; slot++) {
            if (done.sources[slot] == NS_DROPPED) continue;
            to.src[at] = done.sources[slot];
            to.dst[at] = done.first + i;
            to.edge_id[at++] = done.edges[slot];
        }
    }
}

static void append_hop(ns_context *context, const hop *done, edge_lists *out) {
    append_job job = {.done = done, .out = *out};
    int parts = ns_parts(context, done->slots);
    if (parts > 1) ns_split(context, parts, done->expanded, count_kept, &job);
    ns_prefix_sum_serial(job.before, parts);
    ns_split(context, parts, done->expanded, copy_kept, &job);
    *out = (edge_lists){out->src + done->kept, out->dst + done->kept, out->edge_id + done->kept};
}

typedef struct {
    ns_matrix ids;
    int64_t *edges;
} rename_job;

NS_TASK(rename_edges, rename_job) {
    ns_matrix ids = job->ids;
    int64_t *edges = job->edges;
    for (int64_t i = begin; i < end; i++) {
        prefetch_entry(ids, edges[ns_min(i + 2 * (int64_t)PREFETCH_DISTANCE, end - 1)]);
        edges[i] = ns_entry(ids, edges[i]);
    }
}

static ns_status write_edges(ns_context *context, const sampler *sample, int e) {
    const ns_edge_type *type = &sample->graph.edge_types[e];
    int first = sample->how.induced ? sample->how.hops : 0, stop = ns_hop_count(sample->how);
    int64_t count = 0;
    for (int h = first; h < stop; h++) count += hops_at(sample, h)[e].kept;
    edge_lists lists;
    NS_RESULT(context, lists.src, type->src, count);
    NS_RESULT(context, lists.dst, type->dst, count);
    NS_RESULT(context, lists.edge_id, type->edge_id, count);
    rename_job job = {type->graph.edge_id, lists.edge_id};
    for (int h = first; h < stop; h++) append_hop(context, &hops_at(sample, h)[e], &lists);
    if (job.ids.data) ns_for(context, count, rename_edges, &job);
    return NS_OK;
}

ns_status ns_cpu_neighbor_sample(ns_context *context, ns_typed_graph graph, ns_sampling how,
                                 ns_result *nodes_per_hop, ns_result *edges_per_hop) {
    sampler sample = {.graph = graph, .how = how};
    NS_TRY(ns_plan_keys(context, graph, how, &sample.keys));
    int64_t hops = how.hops, *node_counts, *edge_counts, seeds = 0;
    NS_RESULT(context, node_counts, nodes_per_hop, graph.node_type_count * (hops + 1));
    NS_RESULT(context, edge_counts, edges_per_hop, graph.edge_type_count * hops);
    NS_SCRATCH(context, sample.lists, graph.node_type_count);
    NS_SCRATCH(context, sample.hops, (int64_t)graph.edge_type_count * ns_hop_count(how));
    for (int t = 0; t < graph.node_type_count; t++) {
        NS_TRY(list_seeds(context, &sample, t, seeds));
        seeds += node_counts[t * (hops + 1)] = sample.lists[t].known.count;
    }
    for (int h = 0; h < hops; h++) {
        NS_TRY(take_hop(context, &sample, h));
        for (int t = 0; t < graph.node_type_count; t++) {
            const node_list *list = &sample.lists[t];
            node_counts[t * (hops + 1) + h + 1] = list->known.count - list->first_new;
        }
        for (int e = 0; e < graph.edge_type_count; e++) {
            edge_counts[e * hops + h] = hops_at(&sample, h)[e].kept;
        }
    }
    if (how.induced) NS_TRY(take_hop(context, &sample, how.hops));
    for (int t = 0; t < graph.node_type_count; t++) NS_TRY(write_nodes(context, &sample, t));
    for (int e = 0; e < graph.edge_type_count; e++) NS_TRY(write_edges(context, &sample, e));
    return NS_OK;
}
