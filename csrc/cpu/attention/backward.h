/* The backward pass of attention, for the type `real`.
 *
 * Many chunks add to the gradient of one key or value, and must do so in order. One thread just
 * adds. Several take a round of chunks and write each edge's addend down, and then each of them
 * adds those of its own targets. */
#ifndef NS_CPU_ATTENTION_BACKWARD_H
#define NS_CPU_ATTENTION_BACKWARD_H

#include "cpu/attention/steps.h"

enum { CHUNKS_PER_THREAD = 8 };

/* The pulls take the place of the mixes, until the shares are known. */
typedef struct {
    chunk chunk;
    bundle *gains;         /* [edges, lanes], the gradients of the shares less their mean. */
    bundle *means;         /* [nodes, lanes] */
    bundle *of_queries;    /* [nodes, query] */
    bundle *of_terms;      /* [edges, terms] */
    bundle *pulls_by_lane; /* [nodes, lanes, terms] */
} backward_chunk;

typedef struct {
    graph graph;
    backward_chunk chunks[NS_MAX_PARTS];
    ns_attended attended;
    real *of_rows[NS_ROLES], *of_edge_attr;
    bundle *by_column;  /* [columns, terms], the weights transposed. */
    bundle *of_answers; /* Like graph.answers. */
    double *of_weights; /* Like graph.weights. */
    /* The round: its chunks and edges, the edges' addends, and the chunks' sums for the weights. */
    int64_t first_chunk, chunk_count, first_edge, edge_count;
    bundle *addends, *partials;
} backward_job;

static backward_chunk backward_chunk_in(room *room, const graph *graph, bool avx2) {
    backward_chunk own = {.chunk = chunk_in(room, graph, avx2)};
    own.gains = take(room, graph->most_edges, graph->bundles);
    own.means = take(room, graph->most_nodes, graph->bundles);
    own.of_queries = take(room, graph->most_nodes, graph->key_size);
    own.of_terms = take(room, graph->most_edges, graph->term_size);
    own.pulls_by_lane = take(room, graph->most_nodes, graph->layout.lanes * graph->term_size);
    return own;
}

NS_INLINE bundle_matrix swapped(bundle_matrix matrix) {
    return (bundle_matrix){matrix.data, matrix.column_step, matrix.row_step};
}

/* Fetches the gradients of the nodes' results, and their dot products with those results. */
NS_INLINE void read_gradients(const backward_job *job, const backward_chunk *own) {
    const graph *graph = &job->graph;
    const chunk *chunk = &own->chunk;
    int64_t length = length_of(graph, NS_VALUE), depth = graph->layout.roles[NS_VALUE].depth;
    /* The row after the last is spare. */
    bundle *out = chunk->values + chunk->nodes * graph->value_size;
    for (int64_t i = 0; i < chunk->nodes; i++) {
        bundle *gradient = chunk->values + i * graph->value_size;
        int64_t first = (chunk->first_node + i) * length;
        if (start_of(chunk, i) == start_of(chunk, i + 1)) {
            clear(gradient, graph->value_size * NS_BUNDLE);
            continue;
        }
        to_lanes(graph, NS_VALUE, (const real *)job->attended.gradient + first, 1, gradient);
        to_lanes(graph, NS_VALUE, (const real *)job->attended.out + first, 1, out);
        for (int64_t b = 0; b < graph->bundles; b++) {
            bundle mean = {0};
            for (int64_t at = b * depth; at < (b + 1) * depth; at++) mean += gradient[at] * out[at];
            own->means[i * graph->bundles + b] = mean;
        }
    }
}

/* Starts each edge's gain with what its encoded value adds. */
NS_INLINE void start_gains(const backward_chunk *own) {
    const chunk *chunk = &own->chunk;
    const graph *graph = chunk->graph;
    int64_t terms = graph->layout.value_terms, lanes = graph->layout.lanes;
    if (!terms) {
        clear(own->gains, chunk->edges * lanes);
        return;
    }
    for (int64_t b = 0; b < graph->bundles; b++) {
        value_matrices m = value_matrices_of(chunk, graph->weights, b);
        multiply_lanes(chunk->avx2,
                       &(lane_product){chunk->nodes, terms, graph->layout.roles[NS_VALUE].depth,
                                       m.values, swapped(m.weights), m.mixes, false});
    }
    for (int64_t i = 0; i < chunk->nodes; i++) {
        int64_t start = start_of(chunk, i);
        ns_tile_product(chunk->avx2, REAL_TYPE,
                        (ns_product){start_of(chunk, i + 1) - start, lanes, terms,
                                     terms_from(chunk, start),
                                     chunk->mixes + i * terms * graph->bundles, lanes,
                                     own->gains + start * graph->bundles, lanes, false});
    }
}

/* Finds a tile's scores less their greatest, and completes its gains. */
NS_INLINE void score_tile(const backward_job *job, const backward_chunk *own, int64_t first,
                          int64_t end, widths w) {
    const chunk *chunk = &own->chunk;
    int64_t size = w.bundles * w.depth, value_size = w.bundles * w.value_depth;
    int64_t step = size + value_size;
    const int64_t *sources = chunk->sources, *targets = chunk->targets;
    const bundle *softmax =
        (const bundle *)job->attended.softmax + chunk->first_node * 2 * w.bundles;
    const bundle *queries = chunk->queries, *gradients = chunk->values, *means = own->means;
    const bundle *answers = job->graph.answers, *encoded = chunk->encoded;
    bundle *scores = chunk->shares + first * w.bundles, *gains = own->gains + first * w.bundles;
    for (int64_t e = first; e < end; e++, encoded += 2 * size + GAP) {
        int64_t node = sources[e];
        const bundle *query = queries + node * size, *gradient = gradients + node * value_size;
        const bundle *key = answers + targets[e] * step, *value = key + size;
        for (int64_t b = 0; b < w.bundles; b++) {
            bundle score = {0}, gain = *gains;
            for (int64_t d = 0, i = b * w.depth; d < w.depth; d++, i++) {
                score += (query[i] + encoded[i]) * (key[i] + encoded[size + i]);
            }
            for (int64_t d = 0, i = b * w.value_depth; d < w.value_depth; d++, i++) {
                gain += gradient[i] * value[i];
            }
            gain -= means[node * w.bundles + b];
            sum_in_heads(&score, w.split);
            sum_in_heads(&gain, w.split);
            *scores++ = score - softmax[node * 2 * w.bundles + b];
            *gains++ = gain;
        }
    }
}

/* Completes a tile's shares, and leaves the gradients of each edge's query and key in `encoded`.
 * Those of the targets are added to their sums if `adds`, and are else written down. */
NS_INLINE void differentiate_tile(const backward_job *job, const backward_chunk *own, int64_t first,
                                  int64_t end, bool adds, widths w) {
    const chunk *chunk = &own->chunk;
    int64_t size = w.bundles * w.depth, value_size = w.bundles * w.value_depth;
    int64_t step = size + value_size;
    const int64_t *sources = chunk->sources, *targets = chunk->targets;
    const bundle *softmax =
        (const bundle *)job->attended.softmax + chunk->first_node * 2 * w.bundles;
    const bundle *queries = chunk->queries, *gradients = chunk->values;
    const bundle *answers = job->graph.answers, *gains = own->gains + first * w.bundles;
    bundle *rows =
        adds ? job->of_answers : job->addends + (chunk->first_edge - job->first_edge) * step;
    bundle *encoded = chunk->encoded, *shares = chunk->shares + first * w.bundles;
    bundle *of_queries = own->of_queries;
    for (int64_t e = first; e < end; e++, encoded += 2 * size + GAP) {
        int64_t node = sources[e];
        const bundle *query = queries + node * size, *gradient = gradients + node * value_size;
        const bundle *key = answers + targets[e] * step;
        bundle *of_query = of_queries + node * size;
        bundle *of_key = rows + (adds ? targets[e] : e) * step, *of_value = of_key + size;
        for (int64_t b = 0; b < w.bundles; b++) {
            bundle share = *shares++ *= softmax[(node * 2 + 1) * w.bundles + b];
            bundle of_score = share * *gains++;
            for (int64_t d = 0, i = b * w.depth; d < w.depth; d++, i++) {
                bundle to_query = (key[i] + encoded[size + i]) * of_score;
                bundle to_key = (query[i] + encoded[i]) * of_score;
                of_query[i] += to_query;
                encoded[i] = to_query;
                encoded[size + i] = to_key;
                if (adds) to_key += of_key[i];
                of_key[i] = to_key;
            }
            for (int64_t d = 0, i = b * w.value_depth; d < w.value_depth; d++, i++) {
                bundle to_value = share * gradient[i];
                if (adds) to_value += of_value[i];
                of_value[i] = to_value;
            }
        }
    }
}

NS_INLINE void through_softmax(const backward_job *job, const backward_chunk *own, int64_t first,
                               int64_t end, widths w) {
    score_tile(job, own, first, end, w);
    exponentiate(own->chunk.shares + first * w.bundles, (end - first) * w.bundles);
    job->graph.threads == 1 ? differentiate_tile(job, own, first, end, true, w)
                            : differentiate_tile(job, own, first, end, false, w);
}

/* The pass through the scores and the encoders of queries and keys. */
NS_INLINE void through_scores(const backward_job *job, const backward_chunk *own, bundle *partial) {
    const chunk *chunk = &own->chunk;
    const graph *graph = &job->graph;
    const ns_attention_layout *layout = &graph->layout;
    int64_t step = encoded_step(graph), term_step = graph->term_size * NS_BUNDLE;
    const real *of_encoded = (const real *)chunk->encoded + layout->first_encoded;
    for (int64_t first = 0; first < chunk->edges; first += TILE) {
        int64_t count = ns_min(TILE, chunk->edges - first), end = first + count;
        encode_tile(chunk, first, count);
        WITH_WIDTHS(graph, through_softmax, job, own, first, end);
        ns_tile_product(chunk->avx2, REAL_TYPE,
                        (ns_product){layout->terms, layout->encoded, count,
                                     transposed(terms_from(chunk, first)), of_encoded, step,
                                     (real *)partial + layout->first_encoded, layout->columns,
                                     true});
        if (!job->of_edge_attr) continue;
        ns_tile_product(
            chunk->avx2, REAL_TYPE,
            (ns_product){count, layout->features, layout->encoded, (ns_factor){of_encoded, step, 1},
                         job->by_column + layout->first_encoded * graph->term_size, term_step,
                         own->of_terms + first * graph->term_size, term_step, false});
    }
}

NS_INLINE void sum_for_value_encoder(const chunk *chunk, bundle *partial) {
    const ns_attention_layout *layout = &chunk->graph->layout;
    for (int64_t i = 0; i < chunk->nodes; i++) mix_terms(chunk, i);
    for (int64_t b = 0; b < chunk->graph->bundles; b++) {
        value_matrices m = value_matrices_of(chunk, partial, b);
        multiply_lanes(chunk->avx2,
                       &(lane_product){layout->terms, layout->roles[NS_VALUE].depth, chunk->nodes,
                                       swapped(m.mixes), m.values, m.weights, false});
    }
}

/* Adds to the gradients of the features what reaches them through the values' encoder. */
NS_INLINE void pull_features(const backward_job *job, const backward_chunk *own) {
    const chunk *chunk = &own->chunk;
    const graph *graph = &job->graph;
    ns_role_layout value = graph->layout.roles[NS_VALUE];
    int64_t lanes = graph->layout.lanes, features = graph->layout.features;
    int64_t size = graph->term_size, step = size * NS_BUNDLE;
    for (int64_t lane = 0; lane < lanes; lane++) {
        int64_t column = ns_column_of(value, lane, 0);
        ns_factor gradients = {(const real *)chunk->values + column, value.width, NS_BUNDLE};
        ns_tile_product(chunk->avx2, REAL_TYPE,
                        (ns_product){chunk->nodes, features, value.depth, gradients,
                                     job->by_column + (value.first + column) * size,
                                     NS_BUNDLE * step, own->pulls_by_lane + lane * size,
                                     lanes * step, false});
    }
    for (int64_t i = 0; i < chunk->nodes; i++) {
        int64_t start = start_of(chunk, i);
        ns_factor shares = {chunk->shares + start * graph->bundles, lanes, 1};
        ns_tile_product(chunk->avx2, REAL_TYPE,
                        (ns_product){start_of(chunk, i + 1) - start, features, lanes, shares,
                                     own->pulls_by_lane + i * lanes * size, step,
                                     own->of_terms + start * size, step, true});
    }
}

NS_INLINE void store_for_features(const backward_job *job, const backward_chunk *own) {
    const graph *graph = &job->graph;
    const int64_t *order = graph->given.edges.order.data + own->chunk.first_edge;
    int64_t features = graph->layout.features, edges = own->chunk.edges;
    for (int64_t e = 0; e < edges; e++) {
        const real *restrict from = (const real *)(own->of_terms + e * graph->term_size);
        real *restrict to = job->of_edge_attr + order[e] * features;
        const real *ahead =
            job->of_edge_attr + order[ns_min(e + EDGES_AHEAD, edges - 1)] * features;
        for (int64_t t = 0; t < features; t += NS_CACHE_LINE / sizeof(real)) {
            __builtin_prefetch(ahead + t, 1);
        }
        for (int64_t t = 0; t < features; t++) to[t] = with_one_nan(from[t]);
    }
}

NS_INLINE void store_for_queries(const backward_job *job, const backward_chunk *own) {
    const graph *graph = &job->graph;
    const chunk *chunk = &own->chunk;
    for (int64_t i = 0; i < chunk->nodes; i++) {
        int64_t node = chunk->first_node + i;
        /* The scale of a node without edges may be infinite. */
        real scale = start_of(chunk, i) < start_of(chunk, i + 1) ? scale_of(graph, node) : 0;
        bundle *sums = own->of_queries + i * graph->key_size;
        for (int64_t at = 0; at < graph->key_size; at++) sums[at] *= scale;
        from_lanes(graph, NS_QUERY, sums,
                   job->of_rows[NS_QUERY] + node * length_of(graph, NS_QUERY));
    }
}

NS_TASK(differentiate, backward_job) {
    const graph *graph = &job->graph;
    int64_t cells = graph->layout.terms * graph->layout.columns;
    backward_chunk own = job->chunks[part];
    for (int64_t nth = begin; nth < end; nth++) {
        bundle *partial = job->partials + nth * cells / NS_BUNDLE;
        open_chunk(&own.chunk, job->first_chunk + nth);
        clear(partial, cells);
        clear(own.of_queries, own.chunk.nodes * graph->layout.roles[NS_QUERY].width);
        read_gradients(job, &own);
        start_gains(&own);
        through_scores(job, &own, partial);
        store_for_queries(job, &own);
        if (graph->layout.value_terms) sum_for_value_encoder(&own.chunk, partial);
        if (!job->of_edge_attr) continue;
        if (graph->layout.value_terms) pull_features(job, &own);
        store_for_features(job, &own);
    }
}

/* Each of the graph's threads takes a range of the weights, and the targets of a remainder. */
NS_TASK(add_round, backward_job) {
    const graph *graph = &job->graph;
    int64_t cells = graph->layout.terms * graph->layout.columns;
    for (int64_t nth = 0; nth < job->chunk_count; nth++) {
        const real *restrict partial = (const real *)job->partials + nth * cells;
        double *restrict sums = job->of_weights;
        for (int64_t i = begin; i < end; i++) sums[i] += partial[i];
    }
    if (graph->threads == 1) return;
    const int64_t *targets = graph->given.edges.targets.data + job->first_edge;
    int64_t size = graph->key_size + graph->value_size;
    uint32_t threads = (uint32_t)graph->threads;
    for (int64_t e = 0; e < job->edge_count; e++) {
        if ((uint32_t)(targets[e] / NS_BUNDLE) % threads != (uint32_t)part) continue;
        bundle *sums = job->of_answers + targets[e] * size;
        const bundle *addends = job->addends + e * size;
        for (int64_t i = 0; i < size; i++) sums[i] += addends[i];
    }
}

NS_TASK(clear_answers, backward_job) {
    int64_t size = job->graph.key_size + job->graph.value_size;
    clear(job->of_answers + begin * size, (end - begin) * size * NS_BUNDLE);
}

NS_TASK(store_for_answers, backward_job) {
    const graph *graph = &job->graph;
    for (int64_t node = begin; node < end; node++) {
        const bundle *sums = job->of_answers + node * (graph->key_size + graph->value_size);
        from_lanes(graph, NS_KEY, sums, job->of_rows[NS_KEY] + node * length_of(graph, NS_KEY));
        from_lanes(graph, NS_VALUE, sums + graph->key_size,
                   job->of_rows[NS_VALUE] + node * length_of(graph, NS_VALUE));
    }
}

static ns_status store_for_encoder(ns_context *context, const backward_job *job, int role,
                                   ns_result *of_weight, ns_result *of_bias) {
    const ns_attention_layout *layout = &job->graph.layout;
    int64_t length = length_of(&job->graph, role), features = layout->features;
    real *weight, *bias = NULL;
    NS_RESULT(context, weight, of_weight, length);
    if (of_bias) NS_RESULT(context, bias, of_bias, length);
    for (int64_t i = 0; i < length; i++) {
        const double *sums =
            job->of_weights + layout->roles[role].first + job->graph.columns_of[role][i];
        for (int64_t t = 0; t < features; t++) {
            weight[i * features + t] = with_one_nan((real)sums[t * layout->columns]);
        }
        if (bias) bias[i] = with_one_nan((real)sums[features * layout->columns]);
    }
    return NS_OK;
}

static ns_status transpose_weights(ns_context *context, backward_job *job) {
    const graph *graph = &job->graph;
    int64_t columns = graph->layout.columns;
    NS_SCRATCH(context, job->by_column, columns * graph->term_size);
    for (int64_t column = 0; column < columns; column++) {
        real *out = (real *)(job->by_column + column * graph->term_size);
        for (int64_t t = 0; t < graph->layout.features; t++) {
            out[t] = ((const real *)graph->weights)[t * columns + column];
        }
    }
    return NS_OK;
}

static ns_status run_rounds(ns_context *context, backward_job *job) {
    const graph *graph = &job->graph;
    const ns_attention_layout *layout = &graph->layout;
    int64_t cells = layout->terms * layout->columns, size = graph->key_size + graph->value_size;
    int64_t chunks = ns_chunk_count(layout), threads = graph->threads;
    int64_t most_chunks = threads == 1 ? 1 : ns_min(threads * CHUNKS_PER_THREAD, chunks);
    int64_t most_addends = threads == 1 ? 0 : most_chunks * NS_CHUNK + graph->most_edges;
    room measured = {0}, room = {0};
    backward_chunk_in(&measured, graph, context->avx2);
    NS_SCRATCH(context, room.data, threads * measured.used);
    for (int i = 0; i < threads; i++) {
        job->chunks[i] = backward_chunk_in(&room, graph, context->avx2);
    }
    NS_SCRATCH(context, job->partials, most_chunks * cells / NS_BUNDLE);
    NS_SCRATCH(context, job->addends, ns_min(most_addends, layout->edges) * size);
    NS_SCRATCH(context, job->of_answers, layout->nodes * size);
    NS_SCRATCH(context, job->of_weights, cells);
    memset(job->of_weights, 0, (size_t)cells * sizeof(double));
    ns_split(context, graph->threads, layout->nodes, clear_answers, job);

    const int64_t *pointers = graph->given.edges.pointers.data;
    for (job->first_chunk = 0; job->first_chunk < chunks; job->first_chunk += most_chunks) {
        job->chunk_count = ns_min(most_chunks, chunks - job->first_chunk);
        job->first_edge += job->edge_count;
        int64_t end = ns_chunk_start(pointers, layout->nodes, job->first_chunk + job->chunk_count);
        job->edge_count = pointers[end] - job->first_edge;
        ns_share(context, graph->threads, job->chunk_count, 1, differentiate, job);
        ns_split(context, graph->threads, cells, add_round, job);
    }
    return NS_OK;
}

ns_status FOR_REAL(ns_attend_backward)(ns_context *context, ns_attention given,
                                       ns_attended attended, ns_attention_gradients out) {
    backward_job job = {.attended = attended};
    const graph *graph = &job.graph;
    NS_TRY(prepare(context, &given, &job.graph));
    for (int role = 0; role < NS_ROLES; role++) {
        NS_RESULT(context, job.of_rows[role], out.rows[role], graph->layout.nodes);
    }
    if (out.edge_attr) {
        NS_RESULT(context, job.of_edge_attr, out.edge_attr, graph->layout.edges);
        NS_TRY(transpose_weights(context, &job));
    }
    NS_TRY(run_rounds(context, &job));
    ns_split(context, graph->threads, graph->layout.nodes, store_for_answers, &job);
    for (int role = 0; role < NS_ROLES; role++) {
        if (!out.weight[role]) continue;
        NS_TRY(store_for_encoder(context, &job, role, out.weight[role], out.bias[role]));
    }
    return NS_OK;
}

#endif
