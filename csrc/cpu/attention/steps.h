/* What both passes of attention do: rearrange the inputs, and encode and mix the edges' terms. A
 * thread works on one chunk at a time, whose rows stay in its cache. */
#ifndef NS_CPU_ATTENTION_STEPS_H
#define NS_CPU_ATTENTION_STEPS_H

#include "cpu/attention/bundles.h"
#include "cpu/attention/passes.h"
#include "cpu/primitives/tile_product.h"

enum {
    TILE = 96,          /* The edges that are encoded at once. */
    GAP = 2,            /* Bundles after each of them, so that a column falls in all cache sets. */
    WORK_PER_EDGE = 32, /* In elements of a light task. */
    EDGES_AHEAD = 24,
    FOUR_BUNDLES = 4 * NS_BUNDLE,
};

typedef struct {
    ns_attention given;
    ns_attention_layout layout;
    /* In bundles: a row of lanes, of queries or keys, of values, and of terms. */
    int64_t bundles, key_size, value_size, term_size;
    int64_t most_nodes, most_edges; /* Of a chunk. */
    int threads;
    int64_t *columns_of[NS_ROLES]; /* For each element of the caller's rows. */
    bundle *weights;               /* [terms, columns] */
    bundle *answers;               /* For each node, its key and then its value. */
} graph;

NS_INLINE int64_t length_of(const graph *graph, int role) {
    return graph->layout.heads * graph->layout.roles[role].channels;
}

NS_INLINE const real *given_row(const graph *graph, int role, int64_t node) {
    return (const real *)graph->given.roles[role].rows + node * graph->given.roles[role].stride;
}

NS_INLINE real scale_of(const graph *graph, int64_t node) {
    const real *scales = graph->given.scales;
    return scales ? scales[node] : (real)graph->given.scale;
}

/* Whether a role's rows are whole bundles of heads with four channels, which shuffles rearrange. */
NS_INLINE bool is_in_fours(const graph *graph, int role) {
    return graph->layout.heads % NS_BUNDLE == 0 && graph->layout.roles[role].channels == 4;
}

/* Rearranges one of the caller's rows, times a factor. */
NS_INLINE void to_lanes(const graph *graph, int role, const real *restrict row, real factor,
                        bundle *lanes) {
    const int64_t *columns = graph->columns_of[role];
    int64_t length = length_of(graph, role), width = graph->layout.roles[role].width;
    real *restrict out = (real *)lanes;
    if (is_in_fours(graph, role)) {
        for (int64_t i = 0; i < length; i += FOUR_BUNDLES) {
            KEPT_AS_LOOP for (int64_t lane = 0; lane < NS_BUNDLE; lane++) {
                for (int64_t d = 0; d < 4; d++) {
                    out[i + d * NS_BUNDLE + lane] = row[i + lane * 4 + d] * factor;
                }
            }
        }
        return;
    }
    if (length < width) clear(out, width);
    for (int64_t i = 0; i < length; i++) out[columns[i]] = row[i] * factor;
}

NS_INLINE void from_lanes(const graph *graph, int role, const bundle *lanes, real *restrict out) {
    const int64_t *columns = graph->columns_of[role];
    const real *restrict row = (const real *)lanes;
    int64_t length = length_of(graph, role);
    if (is_in_fours(graph, role)) {
        for (int64_t i = 0; i < length; i += FOUR_BUNDLES) {
            KEPT_AS_LOOP for (int64_t lane = 0; lane < NS_BUNDLE; lane++) {
                for (int64_t d = 0; d < 4; d++) {
                    out[i + lane * 4 + d] = with_one_nan(row[i + d * NS_BUNDLE + lane]);
                }
            }
        }
        return;
    }
    for (int64_t i = 0; i < length; i++) out[i] = row[columns[i]];
    for (int64_t i = 0; i < length; i++) out[i] = with_one_nan(out[i]);
}

NS_TASK(rearrange_answers, graph) {
    for (int64_t node = begin; node < end; node++) {
        bundle *own = job->answers + node * (job->key_size + job->value_size);
        to_lanes(job, NS_KEY, given_row(job, NS_KEY, node), 1, own);
        to_lanes(job, NS_VALUE, given_row(job, NS_VALUE, node), 1, own + job->key_size);
    }
}

static void rearrange_encoder(const graph *graph, int role) {
    const ns_attention_layout *layout = &graph->layout;
    const real *weight = graph->given.roles[role].weight, *bias = graph->given.roles[role].bias;
    for (int64_t i = 0; weight && i < length_of(graph, role); i++) {
        real *out = (real *)graph->weights + layout->roles[role].first + graph->columns_of[role][i];
        for (int64_t t = 0; t < layout->features; t++) {
            out[t * layout->columns] = weight[i * layout->features + t];
        }
        if (bias) out[layout->features * layout->columns] = bias[i];
    }
}

static ns_status prepare(ns_context *context, const ns_attention *given, graph *graph) {
    graph->given = *given;
    ns_attention_layout layout = graph->layout = ns_lay_out_attention(given);
    graph->bundles = layout.lanes / NS_BUNDLE;
    graph->key_size = layout.roles[NS_KEY].width / NS_BUNDLE;
    graph->value_size = layout.roles[NS_VALUE].width / NS_BUNDLE;
    graph->term_size = ns_ceil_div(layout.terms, NS_BUNDLE);
    const int64_t *pointers = given->edges.pointers.data;
    int64_t degree = 1;
    for (int64_t i = 0; i < layout.nodes; i++) {
        degree = ns_max(degree, pointers[i + 1] - pointers[i]);
    }
    graph->most_nodes = ns_min(NS_CHUNK, layout.nodes);
    graph->most_edges = ns_min(NS_CHUNK + degree, layout.edges);
    /* Each thread has room for the node with the most edges, and no more can work beside it. */
    int64_t work = layout.nodes + layout.edges;
    graph->threads =
        (int)ns_min(ns_threads(context, work * WORK_PER_EDGE), ns_ceil_div(work + 1, degree));

    NS_SCRATCH(context, graph->weights, layout.terms * layout.columns / NS_BUNDLE);
    clear(graph->weights, layout.terms * layout.columns);
    for (int role = 0; role < NS_ROLES; role++) {
        NS_SCRATCH(context, graph->columns_of[role], length_of(graph, role));
        for (int64_t column = 0; column < layout.roles[role].width; column++) {
            int64_t element = ns_element_of(&layout, layout.roles[role], column);
            if (element >= 0) graph->columns_of[role][element] = column;
        }
        rearrange_encoder(graph, role);
    }
    NS_SCRATCH(context, graph->answers, layout.nodes * (graph->key_size + graph->value_size));
    ns_split(context, graph->threads, layout.nodes, rearrange_answers, graph);
    return NS_OK;
}

/* One thread's chunk. Its nodes and edges count from its first. */
typedef struct {
    const graph *graph;
    bool avx2;
    int64_t first_node, nodes, first_edge, edges;
    const int64_t *pointers, *targets;
    int64_t *sources; /* [edges] */
    bundle *terms;    /* [edges, terms] */
    bundle *shares;   /* [edges, lanes], the scores and then their softmax. */
    bundle *encoded;  /* [TILE, query and key and GAP] */
    bundle *queries;  /* [nodes, query] */
    bundle *values;   /* [nodes + 1, value], the result or its gradient. */
    bundle *mixes;    /* [nodes, value_terms, lanes] */
} chunk;

/* The memory of all threads is one allocation. A room without data only measures it. */
typedef struct {
    bundle *data;
    int64_t used;
} room;

static bundle *take(room *room, int64_t rows, int64_t size) {
    bundle *start = room->data ? room->data + room->used : NULL;
    room->used += ns_ceil_div(rows * size, 2) * 2; /* Whole cache lines. */
    return start;
}

static chunk chunk_in(room *room, const graph *graph, bool avx2) {
    chunk own = {.graph = graph, .avx2 = avx2};
    own.sources =
        (int64_t *)take(room, ns_ceil_div(graph->most_edges, sizeof(bundle) / sizeof(int64_t)), 1);
    own.terms = take(room, graph->most_edges, graph->term_size);
    own.shares = take(room, graph->most_edges, graph->bundles);
    own.encoded = take(room, TILE, 2 * graph->key_size + GAP);
    own.queries = take(room, graph->most_nodes, graph->key_size);
    own.values = take(room, graph->most_nodes + 1, graph->value_size);
    own.mixes = take(room, graph->most_nodes, graph->layout.value_terms * graph->bundles);
    return own;
}

/* The chunk's edges from a node start here. */
NS_INLINE int64_t start_of(const chunk *chunk, int64_t node) {
    return chunk->pointers[node] - chunk->first_edge;
}

NS_INLINE void gather_terms(const chunk *chunk) {
    const graph *graph = chunk->graph;
    const real *edge_attr = graph->given.edge_attr;
    const int64_t *order = graph->given.edges.order.data + chunk->first_edge;
    int64_t features = graph->layout.features, last = graph->layout.edges - 1 - chunk->first_edge;
    for (int64_t e = 0; e < chunk->edges; e++) {
        const real *from = edge_attr + order[e] * features;
        const real *ahead = edge_attr + order[ns_min(e + EDGES_AHEAD, last)] * features;
        real *to = (real *)(chunk->terms + e * graph->term_size);
        int64_t t = 0;
        for (; t + NS_BUNDLE <= features; t += NS_BUNDLE) {
            __builtin_prefetch(ahead + t);
            *(bundle *)(to + t) = *(const bundle *)(from + t);
        }
        for (; t < features; t++) to[t] = from[t];
        to[features] = 1;
    }
}

/* Turns to the chunk `number`, and fetches its terms and queries. */
NS_INLINE void open_chunk(chunk *chunk, int64_t number) {
    const graph *graph = chunk->graph;
    const int64_t *pointers = graph->given.edges.pointers.data;
    chunk->first_node = ns_chunk_start(pointers, graph->layout.nodes, number);
    chunk->nodes = ns_chunk_start(pointers, graph->layout.nodes, number + 1) - chunk->first_node;
    chunk->pointers = pointers + chunk->first_node;
    chunk->first_edge = chunk->pointers[0];
    chunk->edges = start_of(chunk, chunk->nodes);
    chunk->targets = graph->given.edges.targets.data + chunk->first_edge;
    if (graph->given.edge_attr) gather_terms(chunk);
    for (int64_t i = 0; i < chunk->nodes; i++) {
        int64_t node = chunk->first_node + i;
        to_lanes(graph, NS_QUERY, given_row(graph, NS_QUERY, node), scale_of(graph, node),
                 chunk->queries + i * graph->key_size);
        int64_t end = start_of(chunk, i + 1);
        for (int64_t e = start_of(chunk, i); e < end; e++) chunk->sources[e] = i;
    }
}

/* The sizes of the inner loops. Where they are constants, those are unrolled. */
typedef struct {
    int64_t bundles, depth, value_depth, split;
} widths;

/* Runs step(..., widths), with constants for Superpoint Transformer's usual widths. */
#define WITH_WIDTHS(graph, step, ...)                                                              \
    do {                                                                                           \
        widths w = {(graph)->bundles, (graph)->layout.roles[NS_KEY].depth,                         \
                    (graph)->layout.roles[NS_VALUE].depth, (graph)->layout.split};                 \
        w.bundles == 2 && w.depth == 4 && w.value_depth == 4                                       \
            ? step(__VA_ARGS__, (widths){2, 4, 4, 1})                                              \
            : step(__VA_ARGS__, w);                                                                \
    } while (0)

NS_INLINE ns_factor terms_from(const chunk *chunk, int64_t edge) {
    int64_t size = chunk->graph->term_size;
    return (ns_factor){chunk->terms + edge * size, size * NS_BUNDLE, 1};
}

NS_INLINE ns_factor transposed(ns_factor factor) {
    return (ns_factor){factor.data, factor.column_step, factor.row_step};
}

NS_INLINE int64_t encoded_step(const graph *graph) {
    return (2 * graph->key_size + GAP) * NS_BUNDLE;
}

/* Encodes the queries and keys of `count` edges. A missing encoder gives 0. */
NS_INLINE void encode_tile(const chunk *chunk, int64_t first, int64_t count) {
    const ns_attention_layout *layout = &chunk->graph->layout;
    int64_t step = encoded_step(chunk->graph);
    if (layout->encoded < 2 * layout->roles[NS_KEY].width) clear(chunk->encoded, count * step);
    ns_tile_product(chunk->avx2, REAL_TYPE,
                    (ns_product){count, layout->encoded, layout->terms, terms_from(chunk, first),
                                 (const real *)chunk->graph->weights + layout->first_encoded,
                                 layout->columns, (real *)chunk->encoded + layout->first_encoded,
                                 step, false});
}

/* Sums the terms of a node's edges, times their shares. */
NS_INLINE void mix_terms(const chunk *chunk, int64_t node) {
    const graph *graph = chunk->graph;
    int64_t start = start_of(chunk, node), terms = graph->layout.value_terms;
    int64_t lanes = graph->layout.lanes;
    ns_tile_product(chunk->avx2, REAL_TYPE,
                    (ns_product){terms, lanes, start_of(chunk, node + 1) - start,
                                 transposed(terms_from(chunk, start)),
                                 chunk->shares + start * graph->bundles, lanes,
                                 chunk->mixes + node * terms * graph->bundles, lanes, false});
}

/* Three matrices for the values' encoder, each in the bundle `b`. */
typedef struct {
    bundle_matrix mixes;   /* [nodes, terms] */
    bundle_matrix weights; /* [terms, depth] */
    bundle_matrix values;  /* [nodes, depth] */
} value_matrices;

NS_INLINE value_matrices value_matrices_of(const chunk *chunk, bundle *weights, int64_t b) {
    const graph *graph = chunk->graph;
    int64_t first = b * graph->layout.roles[NS_VALUE].depth;
    return (value_matrices){
        {chunk->mixes + b, graph->layout.value_terms * graph->bundles, graph->bundles},
        {weights + 2 * graph->key_size + first, graph->layout.columns / NS_BUNDLE, 1},
        {chunk->values + first, graph->value_size, 1}};
}

#endif
