/* Features of edges. An edge and its reverse share all their arithmetic. */
#include "common/edge_features.h"
#include "cpu/kernels.h"
#include "cpu/primitives/scan.h"

typedef struct {
    ns_edge_inputs in;
    const int64_t *idx;
    float *out;
} features_job;

enum { BLOCK = 64 };

NS_INLINE void store(float *out, const float *values, int count) {
    for (int i = 0; i < count; i++) out[i] = ns_one_nan(values[i]);
}

/* A block of edges, with one array for each of their geometric quantities. */
typedef struct {
    int64_t edge[BLOCK];
    float offset[3][BLOCK], gap[3][BLOCK], distance[BLOCK];
} edge_block;

NS_INLINE ns_triple triple_in(float (*columns)[BLOCK], int at) {
    return (ns_triple){columns[0][at], columns[1][at], columns[2][at]};
}

NS_INLINE void put_in(float (*columns)[BLOCK], int at, ns_triple v) {
    columns[0][at] = v.x;
    columns[1][at] = v.y;
    columns[2][at] = v.z;
}

NS_INLINE void find_shapes(const ns_edge_inputs *in, edge_block *block, int count) {
    for (int at = 0; at < count; at++) {
        int64_t edge = block->edge[at];
        int64_t i = in->edges.source.data[edge], j = in->edges.target.data[edge];
        ns_triple none = {0, 0, 0};
        put_in(block->offset, at, in->offsets ? ns_triple_at(in->offsets + 7 * edge) : none);
        put_in(block->gap, at, in->sources.pos.data ? ns_centroid_gap(in, i, j) : none);
    }
    for (int at = 0; at < count; at++) {
        ns_edge_shape shape = ns_shape_of(triple_in(block->offset, at), triple_in(block->gap, at));
        put_in(block->offset, at, shape.offset_direction);
        put_in(block->gap, at, shape.centroid_direction);
        block->distance[at] = shape.centroid_distance;
    }
}

NS_INLINE void put(const ns_edge_inputs *in, edge_block *block, int at, ns_edge_rows rows) {
    int64_t edge = block->edge[at];
    ns_edge_shape shape = {triple_in(block->offset, at), triple_in(block->gap, at),
                           block->distance[at]};
    ns_put_edge_features(rows, in, edge, in->edges.source.data[edge], in->edges.target.data[edge],
                         shape);
}

/* Finds the factor, 1 or -1, that turns each value of an edge's row into that of the reverse edge.
 * The two angles are swapped separately. */
NS_INLINE void find_signs(const ns_edge_inputs *in, float *signs) {
    const int *column = in->column;
    ns_edge_rows row = {NULL, signs};
    for (int i = 0; i < in->width; i++) signs[i] = 1;
    ns_put_triple(row, column[NS_MEAN_OFFSET], (ns_triple){1, 1, 1}, -1);
    ns_put_triple(row, column[NS_CENTROID_DIRECTION], (ns_triple){1, 1, 1}, -1);
    for (int log = 0; log < 4; log++) ns_put_feature(row, column[NS_FIRST_LOG + log], 1, -1);
    for (int i = in->width; i < BLOCK * in->width; i++) signs[i] = signs[i - in->width];
}

NS_INLINE void put_pairs(const ns_edge_inputs in, float *out, int64_t begin, int64_t end) {
    edge_block block;
    /* Rows are built on the stack, so that each is stored to the result once, in full vectors. */
    float forward[BLOCK * NS_MOST_EDGE_COLUMNS] = {0}, backward[BLOCK * NS_MOST_EDGE_COLUMNS] = {0};
    bool swaps = in.kind == NS_MIRRORED;
    if (!swaps) find_signs(&in, backward);
    for (int64_t first = begin; first < end; first += BLOCK) {
        int count = (int)ns_min(BLOCK, end - first), values = count * in.width;
        float *there = out + first * in.width, *back = there + in.edges.source.count * in.width;
        for (int at = 0; at < count; at++) block.edge[at] = first + at;
        find_shapes(&in, &block, count);
        for (int64_t at = 0; at < count; at++) {
            /* Prefetch the result's cache lines, which arrive while the rows are computed. */
            for (int line = 0; line < in.width; line += NS_CACHE_LINE / 4) {
                __builtin_prefetch(there + at * in.width + line, 1);
                __builtin_prefetch(back + at * in.width + line, 1);
            }
            float *reverse = swaps ? &backward[at * in.width] : NULL;
            put(&in, &block, (int)at, (ns_edge_rows){&forward[at * in.width], reverse});
        }
        store(there, forward, values);
        if (swaps) store(back, backward, values);
        for (int i = 0; !swaps && i < values; i++) back[i] = ns_one_nan(forward[i] * backward[i]);
    }
}

NS_TASK(describe_pairs, features_job) {
    static const int all[NS_EDGE_FEATURES] = {0, 3, 6, 7, 8, 9, 10, 11, 12, 13, 14, 17};
    ns_edge_inputs in = job->in;
    if (memcmp(job->in.column, all, sizeof all) != 0 || in.kind == NS_MIRRORED ||
        in.sources.pos.type != NS_F32) {
        put_pairs(in, job->out, begin, end);
        return;
    }
    /* The usual layout as constants, which leaves the loop without branches. */
    for (int i = 0; i < NS_EDGE_FEATURES; i++) in.column[i] = all[i];
    in.width = NS_MOST_EDGE_COLUMNS;
    in.kind = NS_MIRRORED_KEEPING_ANGLES;
    in.sources.pos.type = NS_F32;
    if (!in.offsets || !in.sources.normal || !in.sources.pos.data) __builtin_unreachable();
    put_pairs(in, job->out, begin, end);
}

NS_TASK(describe_rows, features_job) {
    ns_edge_inputs in = job->in;
    int64_t edges = in.edges.source.count;
    float rows[BLOCK * NS_MOST_EDGE_COLUMNS] = {0};
    edge_block block;
    for (int64_t first = begin; first < end; first += BLOCK) {
        int count = (int)ns_min(BLOCK, end - first);
        bool is_reverse[BLOCK];
        for (int at = 0; at < count; at++) {
            int64_t wanted = job->idx ? job->idx[first + at] : first + at;
            is_reverse[at] = wanted >= edges;
            block.edge[at] = is_reverse[at] ? wanted - edges : wanted;
        }
        find_shapes(&in, &block, count);
        for (int at = 0; at < count; at++) {
            float *row = &rows[(int64_t)at * in.width];
            put(&in, &block, at,
                is_reverse[at] ? (ns_edge_rows){NULL, row} : (ns_edge_rows){row, NULL});
        }
        store(job->out + first * in.width, rows, count * in.width);
    }
}

ns_status ns_cpu_edge_features(ns_context *context, ns_edge_inputs in, ns_ints idx, int64_t padding,
                               ns_result *out) {
    NS_TRY(ns_check_indices(context, in.edges.source, in.sources.count, NULL));
    NS_TRY(ns_check_indices(context, in.edges.target, in.targets.count, NULL));
    NS_TRY(ns_check_indices(context, idx, ns_directed_edges(&in), NULL));
    features_job job = {.in = in, .idx = idx.data};
    int64_t rows = idx.data ? idx.count : ns_directed_edges(&in);
    NS_RESULT(context, job.out, out, rows + padding);
    int parts = ns_parts(context, rows * in.width);
    if (idx.data || in.kind == NS_UPWARD) {
        ns_split(context, parts, rows, describe_rows, &job);
    } else {
        ns_split(context, parts, in.edges.source.count, describe_pairs, &job);
    }
    memset(job.out + rows * in.width, 0, (size_t)(padding * in.width) * sizeof(float));
    return NS_OK;
}
