/* The partition of a graph into segments. common/partition.h has the method. */
#include "cpu/kernels.h"
#include "cpu/partition/input_checks.h"
#include "cpu/partition/weighted_graph.h"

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
    int32_t most_neighbors[NS_MAX_PARTS];
    int64_t *out;
} solver;

typedef struct {
    const solver *state;
    ns_weighted_graph graph;
    segment_table segments;
    uint64_t *keys;
    int32_t *picks, *targets;
    int32_t *lowest; /* For each root of a round, the lowest segment that joins it. */
    int64_t round, room;
    bool is_shared, is_last_sweep;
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
    int64_t most = 0;
    for (int64_t node = begin; node < end; node++) {
        int64_t *sums = job->nodes.sums + node * (energy->columns + 1);
        ns_sums_of_node(energy, job->in.x, job->origin, job->in.node_weight, node, sums);
        ns_summarise(energy, sums, job->nodes.summaries + node * ns_summary_width(energy));
        job->labels[node] = (int32_t)node;
        most = ns_max(most, job->graph.degrees[node]);
    }
    job->most_neighbors[part] = (int32_t)most;
}

typedef struct {
    const ns_energy *energy;
    segment_table parts, wholes;
    ns_groups groups;
} sum_job;

NS_TASK(add_members, sum_job) {
    enum { LEAD = 12 };
    ns_groups groups = job->groups;
    const int64_t width = job->energy->columns + 1, *parts = job->parts.sums;
    int64_t stop = ns_group_from(&groups, end);
    for (int64_t group = ns_group_from(&groups, begin); group < stop; group++) {
        int64_t *restrict sums = job->wholes.sums + group * width, first = groups.starts[group];
        for (int64_t m = first, last = groups.starts[group + 1]; m < last; m++) {
            __builtin_prefetch(parts + groups.members[ns_min(m + LEAD, groups.nodes - 1)] * width);
            const int64_t *own = parts + groups.members[m] * width, kept = -(int64_t)(m > first);
            for (int64_t c = 0; c < width; c++) sums[c] = (sums[c] & kept) + own[c];
        }
        ns_summarise(job->energy, sums,
                     job->wholes.summaries + group * ns_summary_width(job->energy));
    }
}

static ns_status sum_up(ns_context *context, const ns_energy *energy, segment_table parts,
                        ns_groups groups, segment_table *out) {
    *out = (segment_table){.count = groups.count};
    NS_TRY(make_table(context, energy, out));
    int threads = ns_threads(context, parts.count * (energy->columns + 1));
    ns_share_members(context, threads, &groups, add_members,
                     &(sum_job){energy, parts, *out, groups});
    return NS_OK;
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
        job->lowest[a] = (int32_t)a;
    }
}

NS_TASK(pick_neighbors, step_job) {
    WITH_COLUMNS(energy, job->state->energy, pick_in_range(&energy, job, begin, end));
}

NS_INLINE void lower_to(int32_t *least, int32_t value) {
    int32_t seen = __atomic_load_n(least, __ATOMIC_RELAXED);
    while (value < seen && !__atomic_compare_exchange_n(least, &seen, value, true, __ATOMIC_RELAXED,
                                                        __ATOMIC_RELAXED))
        continue;
}

NS_TASK(find_roots, step_job) {
    const ns_energy *energy = &job->state->energy;
    ns_picks_made made = {job->segments.sums, job->keys, job->picks, job->round};
    bool is_wanted = false;
    for (int64_t a = begin; a < end; a++) {
        job->targets[a] = (int32_t)ns_root_of(energy, made, a);
        lower_to(&job->lowest[job->targets[a]], (int32_t)a);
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
    ns_groups groups;
    NS_TRY(ns_list_members(context, labels, segments.count, count, &groups));
    NS_TRY(ns_contract(context, graph, groups, &job->graph));
    NS_TRY(sum_up(context, &job->state->energy, segments, groups, &job->segments));
    ns_release_groups(context, groups);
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
    NS_SCRATCH(context, job.lowest, count);
    for (;; job.round++) {
        int64_t segments = job.segments.count, groups;
        ns_share_groups(context, NS_ENTRY_WORK * job.graph.entries, segments, pick_neighbors, &job);
        ns_split(context, ns_parts(context, 8 * segments), segments, find_roots, &job);
        if (!is_any_set(job.is_wanted)) break;
        ns_relabel(context, job.targets, segments, job.lowest);
        NS_TRY(ns_renumber(context, job.targets, segments, &groups));
        if (wholes) {
            ns_relabel(context, wholes, count, job.targets);
        } else {
            ns_relabel(context, state->labels, state->nodes.count, job.targets);
            NS_SCRATCH(context, wholes, count = groups);
            ns_label_apart(context, wholes, count);
        }
        NS_TRY(coarsen(context, &job, job.targets, groups));
    }
    if (wholes) ns_relabel(context, state->labels, state->nodes.count, wholes);
    state->count = job.segments.count;
    if (job.graph.begins != state->graph.begins) {
        ns_release_graph(context, job.graph);
        release_table(context, job.segments);
    }
    void *arrays[] = {wholes, job.keys, job.picks, job.targets, job.lowest};
    for (int i = 0; i < 5; i++) context->release(context, arrays[i]);
    return NS_OK;
}

/* ---- Refining ---- */

/* The sums are integers, so the order of the moves changes nothing. The summaries, by which the
 * nodes choose, stay as they are until the sweep ends. */
NS_INLINE void move_sums(const step_job *job, int64_t node, int64_t from, int64_t to) {
    int64_t width = job->state->energy.columns + 1, *sums = job->segments.sums;
    const int64_t *own = job->state->nodes.sums + node * width;
    for (int64_t c = 0; c < width; c++) {
        if (job->is_shared) {
            __atomic_fetch_sub(&sums[from * width + c], own[c], __ATOMIC_RELAXED);
            __atomic_fetch_add(&sums[to * width + c], own[c], __ATOMIC_RELAXED);
        } else {
            sums[from * width + c] -= own[c];
            sums[to * width + c] += own[c];
        }
    }
}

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
        if (!job->is_last_sweep && job->targets[node] != own)
            move_sums(job, node, own, job->targets[node]);
    }
}

NS_TASK(move_nodes, step_job) {
    WITH_COLUMNS(energy, job->state->energy, move_in_range(&energy, job, begin, end, part));
}

NS_TASK(summarise_segments, step_job) {
    const ns_energy *energy = &job->state->energy;
    for (int64_t segment = begin; segment < end; segment++) {
        ns_summarise(energy, job->segments.sums + segment * (energy->columns + 1),
                     job->segments.summaries + segment * ns_summary_width(energy));
    }
}

static ns_status refine(ns_context *context, solver *state) {
    int64_t nodes = state->nodes.count, entries = state->graph.entries, count = state->count;
    step_job job = {.state = state, .graph = state->graph};
    ns_groups groups;
    NS_TRY(ns_list_members(context, state->labels, nodes, count, &groups));
    NS_TRY(sum_up(context, &state->energy, state->nodes, groups, &job.segments));
    ns_release_groups(context, groups);

    for (int part = 0; part < NS_MAX_PARTS; part++)
        job.room = ns_max(job.room, state->most_neighbors[part]);
    job.room += NS_CACHE_LINE;
    int threads = (int)ns_min(ns_threads(context, entries), 1 + entries / (count + job.room));
    NS_SCRATCH(context, job.targets, nodes);
    NS_SCRATCH(context, job.tallies.keys, threads * job.room);
    NS_SCRATCH(context, job.tallies.weights, threads * job.room);
    NS_SCRATCH(context, job.tallies.places, threads * count);
    job.is_shared = threads > 1;
    int parts = ns_parts(context, count * state->energy.columns);
    for (int sweep = 0; sweep < NS_SWEEPS; sweep++) {
        job.is_last_sweep = sweep == NS_SWEEPS - 1;
        if (sweep > 0) ns_split(context, parts, count, summarise_segments, &job);
        ns_share(context, threads, nodes, ns_ceil_div(nodes, (int64_t)16 * threads), move_nodes,
                 &job);
        int32_t *moved = job.targets;
        job.targets = state->labels;
        state->labels = moved;
    }
    release_table(context, job.segments);
    ns_split_into_parts(context, state->graph, state->labels, job.targets);
    void *arrays[] = {job.targets, job.tallies.keys, job.tallies.weights, job.tallies.places};
    for (int i = 0; i < 4; i++) context->release(context, arrays[i]);
    return ns_renumber(context, state->labels, nodes, &state->count);
}

NS_TASK(write_labels, solver) {
    for (int64_t node = begin; node < end; node++) job->out[node] = job->labels[node];
}

ns_status ns_cpu_partition(ns_context *context, ns_partition_inputs in, ns_result *segments) {
    solver state = {.in = in, .nodes = {.count = in.x.rows}, .count = in.x.rows};
    NS_TRY(ns_check_partition(context, in, &state.energy));
    NS_TRY(ns_graph_of_edges(context, in, &state.energy, &state.graph));
    NS_TRY(make_table(context, &state.energy, &state.nodes));
    NS_SCRATCH(context, state.labels, in.x.rows);
    NS_SCRATCH(context, state.origin, in.x.columns);
    for (int64_t c = 0; in.x.rows && c < in.x.columns; c++) state.origin[c] = ns_origin_of(in.x, c);
    ns_split(context, ns_parts(context, 8 * in.x.rows), in.x.rows, describe_nodes, &state);
    NS_TRY(merge(context, &state));
    for (int pass = 0; pass < NS_REFINEMENTS; pass++) {
        NS_TRY(refine(context, &state));
        NS_TRY(merge(context, &state));
    }
    NS_RESULT(context, state.out, segments, in.x.rows);
    ns_for(context, in.x.rows, write_labels, &state);
    return NS_OK;
}
