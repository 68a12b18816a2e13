/* The forward pass of attention, for the type `real`. */
#ifndef NS_CPU_ATTENTION_FORWARD_H
#define NS_CPU_ATTENTION_FORWARD_H

#include "cpu/attention/steps.h"

typedef struct {
    graph graph;
    chunk chunks[NS_MAX_PARTS];
    real *out;
    bundle *softmax;
} forward_job;

NS_INLINE void score_edges(const chunk *chunk, widths w) {
    const graph *graph = chunk->graph;
    int64_t size = w.bundles * w.depth, step = size + w.bundles * w.value_depth;
    const int64_t *sources = chunk->sources, *targets = chunk->targets;
    const bundle *queries = chunk->queries, *answers = graph->answers;
    bundle *scores = chunk->shares;
    for (int64_t first = 0; first < chunk->edges; first += TILE) {
        int64_t end = ns_min(first + TILE, chunk->edges);
        encode_tile(chunk, first, end - first);
        const bundle *encoded = chunk->encoded;
        for (int64_t e = first; e < end; e++, encoded += 2 * size + GAP) {
            const bundle *query = queries + sources[e] * size, *key = answers + targets[e] * step;
            for (int64_t b = 0; b < w.bundles; b++) {
                bundle score = {0};
                for (int64_t d = 0, i = b * w.depth; d < w.depth; d++, i++) {
                    score += (query[i] + encoded[i]) * (key[i] + encoded[size + i]);
                }
                sum_in_heads(&score, w.split);
                *scores++ = score;
            }
        }
    }
}

/* Finds a node's greatest scores, and subtracts them. */
NS_INLINE void lower_scores(const chunk *chunk, int64_t node, bundle *greatest) {
    int64_t bundles = chunk->graph->bundles;
    int64_t start = start_of(chunk, node) * bundles, end = start_of(chunk, node + 1) * bundles;
    bundle *scores = chunk->shares;
    for (int64_t b = 0; b < bundles; b++) {
        bundle own = (bundle){0} - (real)INFINITY;
        for (int64_t at = start + b; at < end; at += bundles) raise_to(&own, scores + at);
        for (int64_t at = start + b; at < end; at += bundles) scores[at] -= own;
        greatest[b] = own;
    }
}

/* Sums `count` channels of the values, from the nth of the bundle `b`, and the shares too. */
NS_INLINE void sum_channels(const chunk *chunk, int64_t node, int64_t b, int64_t nth, int count,
                            bundle *total) {
    const graph *graph = chunk->graph;
    int64_t first = b * graph->layout.roles[NS_VALUE].depth + nth;
    int64_t step = graph->key_size + graph->value_size;
    const bundle *values = graph->answers + graph->key_size + first;
    bundle sums[4] = {{0}}, shares = {0};
    for (int64_t e = start_of(chunk, node); e < start_of(chunk, node + 1); e++) {
        bundle share = chunk->shares[e * graph->bundles + b];
        const bundle *value = values + chunk->targets[e] * step;
        shares += share;
        UNROLLED for (int d = 0; d < count; d++) sums[d] += share * value[d];
    }
    bundle *out = chunk->values + node * graph->value_size + first;
    UNROLLED for (int d = 0; d < count; d++) out[d] = sums[d];
    *total = shares;
}

/* Sums a node's values, and finds the inverse of the sum of its shares. */
NS_INLINE void sum_values(const chunk *chunk, int64_t node, bundle *inverse) {
    int64_t depth = chunk->graph->layout.roles[NS_VALUE].depth;
    for (int64_t b = 0; b < chunk->graph->bundles; b++) {
        bundle total = {0};
        int64_t d = 0;
        for (; d + 4 <= depth; d += 4) sum_channels(chunk, node, b, d, 4, &total);
        for (; d < depth; d++) sum_channels(chunk, node, b, d, 1, &total);
        if (depth == 0) sum_channels(chunk, node, b, 0, 0, &total);
        inverse[b] = 1 / total;
    }
    real *lanes = (real *)inverse;
    for (int64_t i = 0; i < chunk->graph->layout.lanes; i++) lanes[i] = with_one_nan(lanes[i]);
}

NS_INLINE void store_result(const chunk *chunk, int64_t node, const bundle *inverse, real *out) {
    const graph *graph = chunk->graph;
    if (start_of(chunk, node) == start_of(chunk, node + 1)) {
        clear(out, length_of(graph, NS_VALUE));
        return;
    }
    int64_t depth = graph->layout.roles[NS_VALUE].depth;
    bundle *sums = chunk->values + node * graph->value_size;
    for (int64_t b = 0; b < graph->bundles; b++) {
        for (int64_t d = 0; d < depth; d++) sums[b * depth + d] *= inverse[b];
    }
    from_lanes(graph, NS_VALUE, sums, out);
}

NS_TASK(attend, forward_job) {
    const graph *graph = &job->graph;
    const ns_attention_layout *layout = &graph->layout;
    int64_t bundles = graph->bundles;
    chunk own = job->chunks[part];
    for (int64_t number = begin; number < end; number++) {
        open_chunk(&own, number);
        bundle *softmax = job->softmax + own.first_node * 2 * bundles;
        WITH_WIDTHS(graph, score_edges, &own);
        for (int64_t i = 0; i < own.nodes; i++) lower_scores(&own, i, softmax + 2 * i * bundles);
        exponentiate(own.shares, own.edges * bundles);
        for (int64_t i = 0; i < own.nodes; i++) {
            sum_values(&own, i, softmax + (2 * i + 1) * bundles);
            if (layout->value_terms) mix_terms(&own, i);
        }
        for (int64_t b = 0; layout->value_terms && b < bundles; b++) {
            value_matrices m = value_matrices_of(&own, graph->weights, b);
            multiply_lanes(with_avx2,
                           &(lane_product){own.nodes, layout->roles[NS_VALUE].depth, layout->terms,
                                           m.mixes, m.weights, m.values, true});
        }
        for (int64_t i = 0; i < own.nodes; i++) {
            store_result(&own, i, softmax + (2 * i + 1) * bundles,
                         job->out + (own.first_node + i) * length_of(graph, NS_VALUE));
        }
    }
}

ns_status FOR_REAL(ns_attend)(ns_context *context, ns_attention given, ns_result *out,
                              ns_result *softmax) {
    forward_job job;
    const graph *graph = &job.graph;
    NS_TRY(prepare(context, &given, &job.graph));
    NS_RESULT(context, job.out, out, graph->layout.nodes);
    NS_RESULT(context, job.softmax, softmax, graph->layout.nodes);
    room measured = {0}, room = {0};
    chunk_in(&measured, graph, context->avx2);
    NS_SCRATCH(context, room.data, graph->threads * measured.used);
    for (int i = 0; i < graph->threads; i++) job.chunks[i] = chunk_in(&room, graph, context->avx2);
    ns_share(context, graph->threads, ns_chunk_count(&graph->layout), 1, attend, &job);
    return NS_OK;
}

#endif
