/* The partition of a graph into segments. common/partition.h has the method. */
#include "cpu/kernels.h"
#include "cpu/partition/weighted_graph.h"
#include "cpu/primitives/scan.h"

typedef struct {
    int64_t count, *sums;
    float *summaries;
} segment_table;

typedef struct {
    ns_partition_inputs in;
    ns_energy energy;
    ns_weighted_graph graph; /* Of the nodes. */
    double *origin;          /* Of each column. */
    segment_table nodes;
    int32_t *labels; /* Each node's segment. */
    int64_t count;
} solver;

typedef struct {
    const solver *state;
    ns_weighted_graph graph;
    segment_table segments;
    uint64_t *keys;
    int32_t *picks, *targets;
    int64_t round, room;
    ns_tally tallies; /* Of all threads. */
    bool is_wanted[NS_MAX_PARTS];
} step_job;

static ns_status make_table(ns_context *context, const ns_energy *energy, segment_table *table) {
    NS_SCRATCH(context, table->sums, table->count * (energy->columns + 1));
    NS_SCRATCH(context, table->summaries, table->count * ns_summary_width(energy));
    return NS_OK;
}

static void release_table(ns_context *context, segment_table table) {
    context->release(context, table.sums);
    context->release(context, table.summaries);
}

NS_TASK(describe_nodes, solver) {
    const ns_energy *energy = &job->energy;
    for (int64_t node = begin; node < end; node++) {
        int64_t *sums = job->nodes.sums + node * (energy->columns + 1);
        ns_sums_of_node(energy, job->in.x, job->origin, job->in.node_weight, node, sums);
        ns_summarise(energy, sums, job->nodes.summaries + node * ns_summary_width(energy));
        job->labels[node] = (int32_t)node;
    }
}

/* Of the `count` groups that `labels` puts the parts in. */
static ns_status sum_up(ns_context *context, const ns_energy *energy, segment_table parts,
                        const int32_t *labels, int64_t count, segment_table *out) {
    int64_t width = energy->columns + 1;
    *out = (segment_table){.count = count};
    NS_TRY(make_table(context, energy, out));
    memset(out->sums, 0, (size_t)(count * width) * sizeof *out->sums);
    for (int64_t part = 0; part < parts.count; part++) {
        int64_t *restrict sums = out->sums + labels[part] * width;
        for (int64_t c = 0; c < width; c++) sums[c] += parts.sums[part * width + c];
    }
    for (int64_t group = 0; group < count; group++) {
        ns_summarise(energy, out->sums + group * width,
                     out->summaries + group * ns_summary_width(energy));
    }
    return NS_OK;
}

/* Numbers the groups by their lowest members, and counts them. `names` has a place for each. */
static int64_t renumber(int32_t *labels, int64_t count, int32_t *names) {
    int32_t groups = 0;
    memset(names, -1, (size_t)count * sizeof *names);
    for (int64_t i = 0; i < count; i++) {
        if (names[labels[i]] < 0) names[labels[i]] = groups++;
        labels[i] = names[labels[i]];
    }
    return groups;
}

/* ---- Merging ---- */

/* The usual counts of columns as constants, so that a distance is a few vector instructions, and
 * no loop without probabilities carries their code. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `known` is declared, not evaluated. */
#define WITH_COLUMNS(known, given, statement)                                                      \
    do {                                                                                           \
        ns_energy known = given;                                                                   \
        if (!known.classes && known.features / 4 == 1) {                                           \
            known.features = 7;                                                                    \
            statement;                                                                             \
        } else if (!known.classes && known.features / 4 == 2) {                                    \
            known.features = 11;                                                                   \
            statement;                                                                             \
        } else if (!known.classes) {                                                               \
            known.classes = 0;                                                                     \
            statement;                                                                             \
        } else {                                                                                   \
            statement;                                                                             \
        }                                                                                          \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

NS_INLINE void pick_in_range(const ns_energy *energy, const step_job *job, int64_t begin,
                             int64_t end) {
    ns_weighted_graph graph = job->graph;
    for (int64_t a = begin; a < end; a++) {
        uint64_t best = UINT64_MAX;
        int64_t pick = a;
        for (int64_t at = graph.begins[a], stop = at + graph.degrees[a]; at < stop; at++) {
            int64_t b = graph.neighbors[at];
            uint64_t key = ns_merge_key(energy, job->segments.summaries, a, b, graph.weights[at]);
            pick ^= (pick ^ b) & -(int64_t)(key < best);
            best = key < best ? key : best;
        }
        job->keys[a] = best;
        job->picks[a] = (int32_t)pick;
    }
}

NS_TASK(pick_neighbors, step_job) {
    WITH_COLUMNS(energy, job->state->energy, pick_in_range(&energy, job, begin, end));
}

NS_TASK(find_roots, step_job) {
    const ns_energy *energy = &job->state->energy;
    ns_picks_made made = {job->segments.sums, job->keys, job->picks, job->round};
    bool is_wanted = false;
    for (int64_t a = begin; a < end; a++) {
        job->targets[a] = (int32_t)ns_root_of(energy, made, a);
        is_wanted |= ns_wants_to_join(energy, made, a);
    }
    job->is_wanted[part] = is_wanted;
}

static bool is_any_set(bool *flags) {
    bool found = memchr(flags, true, NS_MAX_PARTS) != NULL;
    memset(flags, false, NS_MAX_PARTS);
    return found;
}

/* Replaces the job's segments by the `count` groups that `labels` puts them in. */
static ns_status coarsen(ns_context *context, step_job *job, const int32_t *labels, int64_t count) {
    ns_weighted_graph graph = job->graph;
    segment_table segments = job->segments;
    NS_TRY(ns_contract(context, graph, labels, count, &job->graph));
    NS_TRY(sum_up(context, &job->state->energy, segments, labels, count, &job->segments));
    if (graph.begins != job->state->graph.begins) {
        ns_release_graph(context, graph);
        release_table(context, segments);
    }
    return NS_OK;
}

static ns_status merge(ns_context *context, solver *state) {
    step_job job = {.state = state, .graph = state->graph, .segments = state->nodes};
    int64_t count = state->count;
    if (count < state->nodes.count) NS_TRY(coarsen(context, &job, state->labels, count));
    /* For each segment that there was after the first round: what it is part of now. */
    int32_t *wholes = NULL;
    NS_SCRATCH(context, job.keys, count);
    NS_SCRATCH(context, job.picks, count);
    NS_SCRATCH(context, job.targets, count);
    for (;; job.round++) {
        int64_t segments = job.segments.count;
        ns_share_groups(context, 4 * job.graph.entries, segments, pick_neighbors, &job);
        ns_for(context, segments, find_roots, &job);
        if (!is_any_set(job.is_wanted)) break;
        int64_t groups = renumber(job.targets, segments, job.picks);
        int32_t *labels = wholes ? wholes : state->labels;
        for (int64_t i = 0; i < (wholes ? count : state->nodes.count); i++) {
            labels[i] = job.targets[labels[i]];
        }
        if (!wholes) {
            NS_SCRATCH(context, wholes, count = groups);
            for (int32_t i = 0; i < count; i++) wholes[i] = i;
        }
        NS_TRY(coarsen(context, &job, job.targets, groups));
    }
    for (int64_t i = 0; wholes && i < state->nodes.count; i++) {
        state->labels[i] = wholes[state->labels[i]];
    }
    state->count = job.segments.count;
    if (job.graph.begins != state->graph.begins) {
        ns_release_graph(context, job.graph);
        release_table(context, job.segments);
    }
    void *arrays[] = {wholes, job.keys, job.picks, job.targets};
    for (int i = 0; i < 4; i++) context->release(context, arrays[i]);
    return NS_OK;
}

/* ---- Refining ---- */

NS_INLINE void move_in_range(const ns_energy *energy, const step_job *job, int64_t begin,
                             int64_t end, int part) {
    ns_weighted_graph graph = job->graph;
    const int32_t *labels = job->state->labels;
    int64_t width = ns_summary_width(energy);
    for (int64_t node = begin; node < end; node++) {
        int64_t first = graph.begins[node], stop = first + graph.degrees[node];
        int32_t own = job->targets[node] = labels[node];
        int64_t inside = 0, all = 0;
        for (int64_t at = first; at < stop; at++) {
            inside += graph.weights[at] & -(int64_t)(labels[graph.neighbors[at]] == own);
            all += graph.weights[at];
        }
        /* Most nodes would stay even if all their other edges led to a segment just like them. */
        const float *summary = job->state->nodes.summaries + node * width;
        uint64_t staying =
            ns_move_key(energy, summary, job->segments.summaries + own * width, own, true, inside);
        if (staying <= ns_choice_key(-energy->cut_cost * (double)(all - inside), 0)) continue;
        ns_tally tally = {job->tallies.places + part * job->segments.count,
                          job->tallies.keys + part * job->room,
                          job->tallies.weights + part * job->room, 0};
        ns_add_weight(&tally, own, 0);
        for (int64_t at = first; at < stop; at++) {
            ns_add_weight(&tally, labels[graph.neighbors[at]], graph.weights[at]);
        }
        uint64_t best = UINT64_MAX;
        for (uint32_t i = 0; i < tally.size; i++) {
            uint64_t key =
                ns_move_key(energy, summary, job->segments.summaries + tally.keys[i] * width,
                            tally.keys[i], i == 0, tally.weights[i]);
            best = key < best ? key : best;
        }
        job->targets[node] = (int32_t)ns_segment_of_move(best, own);
    }
}

NS_TASK(move_nodes, step_job) {
    WITH_COLUMNS(energy, job->state->energy, move_in_range(&energy, job, begin, end, part));
}

NS_INLINE int32_t find_root(int32_t *parents, int32_t node) {
    while (parents[node] != node) node = parents[node] = parents[parents[node]];
    return node;
}

/* Union and find, where the lower root wins. */
static void split_into_parts(solver *state, int32_t *parents) {
    ns_weighted_graph graph = state->graph;
    int32_t *labels = state->labels, count = 0;
    for (int32_t node = 0; node < graph.nodes; node++) parents[node] = node;
    for (int32_t node = 0; node < graph.nodes; node++) {
        int32_t root = node;
        for (int64_t at = graph.begins[node], stop = at + graph.degrees[node]; at < stop; at++) {
            int32_t other = graph.neighbors[at];
            if (!((other < node) & (labels[other] == labels[node]) & (parents[other] != root)))
                continue;
            other = find_root(parents, other);
            parents[root > other ? root : other] = root < other ? root : other;
            root = root < other ? root : other;
        }
    }
    for (int32_t node = 0; node < graph.nodes; node++) {
        labels[node] = parents[node] == node ? count++ : labels[parents[node]];
    }
    state->count = count;
}

static ns_status refine(ns_context *context, solver *state) {
    int64_t nodes = state->nodes.count, entries = state->graph.entries;
    step_job job = {.state = state, .graph = state->graph};
    for (int64_t node = 0; node < nodes; node++)
        job.room = ns_max(job.room, job.graph.degrees[node]);
    job.room += NS_CACHE_LINE;
    int threads =
        (int)ns_min(ns_threads(context, entries), 1 + entries / (state->count + job.room));
    NS_SCRATCH(context, job.targets, nodes);
    NS_SCRATCH(context, job.tallies.keys, threads * job.room);
    NS_SCRATCH(context, job.tallies.weights, threads * job.room);
    NS_TRY(ns_make_places(context, threads, state->count, &job.tallies.places));
    for (int sweep = 0; sweep < NS_SWEEPS; sweep++) {
        NS_TRY(sum_up(context, &state->energy, state->nodes, state->labels, state->count,
                      &job.segments));
        ns_share(context, threads, nodes, ns_ceil_div(nodes, (int64_t)8 * threads), move_nodes,
                 &job);
        release_table(context, job.segments);
        memcpy(state->labels, job.targets, (size_t)nodes * sizeof *job.targets);
    }
    split_into_parts(state, job.targets);
    void *arrays[] = {job.targets, job.tallies.keys, job.tallies.weights, job.tallies.places};
    for (int i = 0; i < 4; i++) context->release(context, arrays[i]);
    return NS_OK;
}

/* ---- The input ---- */

static ns_status find_range(ns_context *context, ns_matrix weights, const char *name,
                            ns_weight_range *found) {
    ns_weight_range range = {weights.data ? INFINITY : 1, weights.data ? 0 : 1};
    for (int64_t i = 0; weights.data && i < weights.rows; i++) {
        double weight = ns_weight_at(weights, i);
        if (!ns_is_weight(weight)) return ns_fail_weight(context, name, i, weight);
        range.least = weight < range.least && weight > 0 ? weight : range.least;
        range.largest = weight > range.largest ? weight : range.largest;
    }
    *found = range;
    return NS_OK;
}

static ns_status check_probabilities(ns_context *context, ns_matrix x, int64_t classes) {
    for (int64_t row = 0; classes && row < x.rows; row++) {
        for (int64_t end = (row + 1) * x.columns, i = end - classes; i < end; i++) {
            double value = ns_load_float(x.data, x.type, i);
            if (!ns_is_probability(value)) return ns_fail_probability(context, i, x.columns, value);
        }
    }
    return NS_OK;
}

static ns_status check_inputs(ns_context *context, ns_partition_inputs in, ns_energy *energy) {
    double feature = 0;
    ns_weight_range node_weight, edge_weight;
    for (int64_t i = 0; i < in.x.rows * in.x.columns; i++) {
        double value = ns_load_float(in.x.data, in.x.type, i);
        if (!ns_is_finite(value)) return ns_fail_point(context, "x", i / in.x.columns, value);
        feature = fabs(value) > feature ? fabs(value) : feature;
    }
    NS_TRY(check_probabilities(context, in.x, in.kl.classes));
    NS_TRY(find_range(context, in.node_weight, "node_weight", &node_weight));
    NS_TRY(find_range(context, in.edge_weight, "edge_weight", &edge_weight));
    NS_TRY(ns_check_indices(context, in.edges.source, in.x.rows, NULL));
    NS_TRY(ns_check_indices(context, in.edges.target, in.x.rows, NULL));
    return ns_make_energy(context, in, feature, node_weight, edge_weight, energy);
}

ns_status ns_cpu_partition(ns_context *context, ns_partition_inputs in, ns_result *segments) {
    solver state = {.in = in, .nodes = {.count = in.x.rows}, .count = in.x.rows};
    NS_TRY(check_inputs(context, in, &state.energy));
    NS_TRY(ns_graph_of_edges(context, in, &state.energy, &state.graph));
    NS_TRY(make_table(context, &state.energy, &state.nodes));
    NS_SCRATCH(context, state.labels, in.x.rows);
    NS_SCRATCH(context, state.origin, in.x.columns);
    for (int64_t c = 0; in.x.rows && c < in.x.columns; c++) state.origin[c] = ns_origin_of(in.x, c);
    ns_for(context, in.x.rows, describe_nodes, &state);
    NS_TRY(merge(context, &state));
    for (int pass = 0; pass < NS_REFINEMENTS; pass++) {
        NS_TRY(refine(context, &state));
        NS_TRY(merge(context, &state));
    }
    int64_t *out;
    NS_RESULT(context, out, segments, in.x.rows);
    for (int64_t node = 0; node < in.x.rows; node++) out[node] = state.labels[node];
    return NS_OK;
}
