/* The subgraph within some hops of the seeds, in a CSC graph. It reads only the columns of the
 * nodes that it reaches, and no table is larger than a multiple of their count. */
#include "common/graph.h"
#include "common/neighborhood.h"
#include "cpu/graph/node_numbering.h"
#include "cpu/kernels.h"
#include "cpu/primitives/rank.h"
#include "cpu/primitives/rank_bitmap.h"

enum { RUN = 64, RUNS_AHEAD = 4, NODES_AHEAD = 16, FILTER_BITS_PER_NODE = 512 };

/* Up to RUN edges of one column. Cutting columns into runs lets threads share a hub. */
typedef struct {
    int64_t first, count, column;
    uint64_t kept; /* A bit for each edge. */
} edge_run;

typedef struct {
    ns_graph graph;
    edge_run *runs;
    int64_t run_count, edge_count;
    const int64_t *nodes; /* Those reached, ascending. */
    int64_t reached;
    ns_set filter; /* Of their low bits. Its range is a power of two. */
    bool relabel;
    int64_t *sources, *targets, *edge_id;
    int64_t counts[NS_MAX_PARTS];
    bool has_stray[NS_MAX_PARTS];
} columns_job;

/* Checks the columns of some nodes, and cuts them into runs. */
static ns_status list_runs(ns_context *context, columns_job *job, const int64_t *nodes,
                           int64_t count) {
    const ns_graph *graph = &job->graph;
    int64_t malformed = INT64_MAX;
    job->run_count = job->edge_count = 0;
    for (int64_t i = 0; i < count; i++) {
        __builtin_prefetch(ns_place_of(graph->colptr, nodes[ns_min(i + NODES_AHEAD, count - 1)]));
        int64_t degree = ns_degree(graph, nodes[i]);
        if (degree < 0) malformed = ns_min(malformed, nodes[i]);
        job->run_count += ns_ceil_div(degree, RUN);
        job->edge_count += degree;
    }
    if (malformed != INT64_MAX) {
        return ns_fail_segment(context, "colptr", malformed, ns_entry(graph->colptr, malformed),
                               ns_entry(graph->colptr, malformed + 1), graph->row.rows);
    }
    context->release(context, job->runs);
    NS_SCRATCH(context, job->runs, job->run_count);
    edge_run *run = job->runs;
    for (int64_t i = 0; i < count; i++) {
        int64_t stop = ns_entry(graph->colptr, nodes[i] + 1);
        for (int64_t first = ns_entry(graph->colptr, nodes[i]); first < stop; first += RUN) {
            *run++ = (edge_run){first, ns_min(stop - first, RUN), i, 0};
        }
    }
    return NS_OK;
}

/* Fetches the sources of a run that comes a little after run `r`. */
NS_INLINE void fetch_ahead(const columns_job *job, int64_t r) {
    edge_run run = job->runs[ns_min(r + RUNS_AHEAD, job->run_count - 1)];
    const char *last = ns_place_of(job->graph.row, run.first + run.count - 1);
    for (const char *at = ns_place_of(job->graph.row, run.first); at < last; at += NS_CACHE_LINE) {
        __builtin_prefetch(at);
    }
    __builtin_prefetch(last);
}

/* Names the first edge of the runs whose source is no node. */
static ns_status fail_source(ns_context *context, const columns_job *job) {
    int64_t bad = INT64_MAX;
    for (const edge_run *run = job->runs; run < job->runs + job->run_count; run++) {
        for (int64_t e = run->first; e < run->first + run->count; e++) {
            if (!ns_within(ns_entry(job->graph.row, e), job->graph.sources)) bad = ns_min(bad, e);
        }
    }
    return ns_fail_index(context, "row", bad, ns_entry(job->graph.row, bad), job->graph.sources);
}

/* ---- Reaching the nodes ---- */

/* Adds the new ones among `nodes`, which it overwrites. `room` at least doubles when it grows, so a
 * long walk does not enter its nodes anew in each hop. */
static ns_status admit(ns_context *context, ns_numbering *known, int64_t *room, int64_t graph_nodes,
                       int64_t *nodes, int64_t count) {
    if (known->count + count >= *room) {
        *room = 2 * known->count + count;
        NS_TRY(ns_reserve_numbers(context, known, *room - known->count, graph_nodes));
    }
    ns_number_nodes(known, nodes, count);
    context->release(context, nodes);
    return NS_OK;
}

static ns_status reach_nodes(ns_context *context, columns_job *job, ns_ints seeds, int64_t hops,
                             ns_result *nodes) {
    ns_numbering known = {.limit = INT64_MAX};
    int64_t room = 0, graph_nodes = job->graph.sources, *found;
    NS_SCRATCH(context, found, seeds.count);
    memcpy(found, seeds.data, (size_t)seeds.count * sizeof *found);
    NS_TRY(admit(context, &known, &room, graph_nodes, found, seeds.count));
    for (int64_t hop = 0, expanded = 0; hop < hops && expanded < known.count; hop++) {
        NS_TRY(list_runs(context, job, known.nodes + expanded, known.count - expanded));
        expanded = known.count;
        NS_SCRATCH(context, found, job->edge_count);
        for (int64_t r = 0, slot = 0; r < job->run_count; r++) {
            fetch_ahead(job, r);
            edge_run run = job->runs[r];
            for (int64_t e = run.first; e < run.first + run.count; e++) {
                found[slot] = ns_entry(job->graph.row, e);
                if (!ns_within(found[slot++], graph_nodes)) return fail_source(context, job);
            }
        }
        NS_TRY(admit(context, &known, &room, graph_nodes, found, job->edge_count));
    }
    ns_ranking ranking = {.note = NS_NOTE_KEY, .result = nodes};
    ns_bounds bounds = ns_bounds_of(context, known.nodes, known.count);
    NS_TRY(ns_rank(context, known.nodes, known.count, bounds, known.nodes, &ranking));
    job->nodes = ranking.notes;
    job->reached = ranking.distinct;
    return NS_OK;
}

/* ---- Keeping the edges among them ---- */

static ns_status make_filter(ns_context *context, columns_job *job) {
    int64_t wanted = ns_min(job->graph.sources, FILTER_BITS_PER_NODE * job->reached);
    ns_set *filter = &job->filter;
    NS_TRY(ns_begin_set(context, (int64_t)1 << ns_bit_width((uint64_t)wanted), filter));
    memset(filter->words, 0, (size_t)ns_set_words(filter) * sizeof *filter->words);
    for (int64_t i = 0; i < job->reached; i++) {
        int64_t bit = job->nodes[i] & (filter->range - 1);
        filter->words[bit / 64].bits |= (uint64_t)1 << (bit % 64);
    }
    if (job->relabel) ns_count_set(context, filter);
    return NS_OK;
}

/* Otherwise nodes share bits, and a search must confirm those that pass. */
NS_INLINE bool filter_is_exact(const columns_job *job) {
    return job->filter.range >= job->graph.sources;
}

/* A bit for each edge whose source passes the filter. `largest` is raised to the largest source, of
 * which a negative one counts as huge. */
NS_INLINE uint64_t filter_run(const columns_job *job, ns_type type, edge_run run,
                              uint64_t *largest) {
    uint64_t passed = 0, mask = (uint64_t)job->filter.range - 1;
#pragma GCC unroll 4
    for (int64_t e = run.first + run.count - 1; e >= run.first; e--) {
        uint64_t source = (uint64_t)ns_load_integer(job->graph.row.data, type, e);
        *largest = source > *largest ? source : *largest;
        passed = 2 * passed + ns_words_have(job->filter.words, source & mask);
    }
    return passed;
}

NS_TASK(flag_edges, columns_job) {
    ns_matrix row = job->graph.row;
    uint64_t largest = 0;
    int64_t count = 0;
    for (int64_t r = begin; r < end; r++) {
        fetch_ahead(job, r);
        edge_run run = job->runs[r];
        /* A constant takes the choice of type out of the loop in the usual cases. */
        uint64_t kept = row.type == NS_I64   ? filter_run(job, NS_I64, run, &largest)
                        : row.type == NS_I32 ? filter_run(job, NS_I32, run, &largest)
                                             : filter_run(job, row.type, run, &largest);
        for (uint64_t left = filter_is_exact(job) ? 0 : kept; left; left &= left - 1) {
            int64_t i = __builtin_ctzll(left), source = ns_entry(row, run.first + i);
            int64_t found = job->nodes[ns_position_among(job->nodes, job->reached, source)];
            kept ^= (uint64_t)(found != source) << i;
        }
        job->runs[r].kept = kept;
        count += ns_popcount(kept);
    }
    job->counts[part] = count;
    job->has_stray[part] = largest >= (uint64_t)job->graph.sources;
}

NS_INLINE int64_t label_of(const columns_job *job, int64_t node) {
    if (!job->relabel) return node;
    return filter_is_exact(job) ? ns_set_rank(&job->filter, node)
                                : ns_position_among(job->nodes, job->reached, node);
}

NS_TASK(list_edges, columns_job) {
    const columns_job own = *job; /* A copy, which the stores below cannot alias. */
    for (int64_t r = begin, slot = own.counts[part]; r < end; r++) {
        fetch_ahead(job, r);
        edge_run run = own.runs[r];
        int64_t target = own.relabel ? run.column : own.nodes[run.column];
        for (uint64_t left = run.kept; left; left &= left - 1, slot++) {
            int64_t edge = own.edge_id[slot] = run.first + __builtin_ctzll(left);
            own.sources[slot] = label_of(&own, ns_entry(own.graph.row, edge));
            own.targets[slot] = target;
        }
    }
}

ns_status ns_cpu_k_hop_csc(ns_context *context, ns_graph graph, ns_ints seeds, int64_t hops,
                           bool relabel, ns_csc_subgraph out) {
    NS_TRY(ns_check_indices(context, seeds, graph.sources, NULL));
    columns_job job = {.graph = graph, .relabel = relabel};
    NS_TRY(reach_nodes(context, &job, seeds, hops, out.nodes));
    NS_TRY(list_runs(context, &job, job.nodes, job.reached));
    NS_TRY(make_filter(context, &job));

    int parts = ns_parts(context, job.edge_count);
    ns_split(context, parts, job.run_count, flag_edges, &job);
    for (int part = 0; part < parts && job.run_count > 0; part++) {
        if (job.has_stray[part]) return fail_source(context, &job);
    }
    int64_t kept = ns_prefix_sum_serial(job.counts, parts), *mapping;
    NS_RESULT(context, job.sources, out.edge_index, kept);
    job.targets = job.sources + kept;
    NS_RESULT(context, job.edge_id, out.edge_id, kept);
    ns_split(context, parts, job.run_count, list_edges, &job);

    NS_RESULT(context, mapping, out.mapping, seeds.count);
    for (int64_t s = 0; s < seeds.count; s++) {
        mapping[s] = ns_position_among(job.nodes, job.reached, seeds.data[s]);
    }
    return NS_OK;
}
