/* The forward pass of the layers, in ns_real. A layer is one pass over windows of rows: it
 * activates the layer before, multiplies, and takes the statistics and the pool while the result is
 * in the cache. */
#ifndef NS_CPU_SEGMENT_FORWARD_H
#define NS_CPU_SEGMENT_FORWARD_H

#include "cpu/segment/windows.h"

/* Rows of the best values so far, and their positions. */
typedef struct {
    ns_real *values;
    int32_t *holders;
} maxima;

typedef struct {
    source input;
    ns_layer layer;
    ns_items members;
    double eps;
    ns_real *columns; /* The linear map, transposed. */
    ns_real *rooms;   /* For each part, a window of the input and one of the values. */
    ns_real *values, *sums, *norms, *directions;
    /* A part keeps the group that it shares with the parts before it in a spare row. */
    maxima pooled, spares;
    int64_t shared_groups[NS_MAX_PARTS];
} layer_job;

NS_INLINE void sum_moments(int64_t column, int64_t count, view values, int64_t rows, ns_piece piece,
                           ns_real *sums) {
    ns_real pivot[BLOCK], first[BLOCK] = {0}, second[BLOCK] = {0};
    for (int64_t c = 0; c < count; c++) pivot[c] = row_of(values, piece.begin)[column + c];
    for (int64_t at = piece.begin; at < piece.end; at++) {
        keep_rows_apart();
        if (column == 0) fetch_ahead(values, at, rows);
        const ns_real *row = row_of(values, at) + column;
        for (int64_t c = 0; c < count; c++) {
            ns_real gap = row[c] - pivot[c];
            first[c] += gap;
            second[c] += gap * gap;
        }
    }
    for (int64_t c = 0; c < count; c++) {
        sums[NS_PIVOT * values.width + column + c] = pivot[c];
        sums[NS_FIRST_SUM * values.width + column + c] = first[c];
        sums[NS_SECOND_SUM * values.width + column + c] = second[c];
    }
}

/* The sums show whether there is a NaN, so the usual piece is not read again. */
NS_INLINE void settle_piece(view values, ns_piece piece, const ns_real *sums) {
    int nans = 0;
    const ns_real *squares = sums + NS_SECOND_SUM * values.width;
    for (int64_t c = 0; c < values.width; c++) nans |= squares[c] != squares[c];
    ns_real *stop = row_of(values, piece.end);
    for (ns_real *value = row_of(values, piece.begin); nans && value < stop; value++) {
        *value = ns_settled(*value);
    }
}

NS_INLINE maxima maxima_at(maxima all, int64_t offset) {
    return (maxima){all.values + offset, all.holders + offset};
}

NS_INLINE void pool_piece(int64_t column, int64_t count, view values, ns_piece piece,
                          const ns_real *directions, maxima best) {
    ns_real direction[BLOCK], top[BLOCK];
    int32_t holder[BLOCK];
    for (int64_t c = 0; c < count; c++) {
        direction[c] = directions[column + c];
        top[c] = ns_pool_score(best.values[column + c], direction[c]);
        holder[c] = best.holders[column + c];
    }
    for (int64_t at = piece.begin; at < piece.end; at++) {
        keep_rows_apart();
        const ns_real *row = row_of(values, at) + column;
        for (int64_t c = 0; c < count; c++) {
            ns_real score = row[c] * direction[c];
            /* Positions ascend, so a maximum picks the new holder, and without a branch. */
            int32_t winner = (int32_t)at & -(int32_t)(score > top[c]);
            holder[c] = winner > holder[c] ? winner : holder[c];
            top[c] = score > top[c] ? score : top[c];
        }
    }
    /* Where the holder has changed, the direction is 1 or -1. */
    for (int64_t c = 0; c < count; c++) {
        ns_real before = best.values[column + c];
        best.values[column + c] =
            holder[c] == best.holders[column + c] ? before : top[c] * direction[c];
        best.holders[column + c] = holder[c];
    }
}

/* `part_begin` is the first position of the part that the window is in. */
NS_INLINE void pool_window(layer_job *job, view values, int64_t end, int64_t part_begin, int part) {
    int64_t width = values.width;
    NS_FOR_PIECES(piece, job->members, values.first, end) {
        int64_t start = ns_item_start(job->members, piece.item);
        maxima best = maxima_at(job->pooled, piece.item * width);
        if (start < part_begin) {
            best = maxima_at(job->spares, part * width);
            job->shared_groups[part] = piece.item;
        }
        if (piece.begin == ns_max(start, part_begin)) {
            memcpy(best.values, row_of(values, piece.begin), (size_t)width * sizeof(ns_real));
            for (int64_t c = 0; c < width; c++) best.holders[c] = (int32_t)piece.begin;
        }
        IN_BLOCKS(width, pool_piece, values, piece, job->directions, best);
    }
}

NS_TASK(compute_windows, layer_job) {
    source input = job->input;
    int64_t inputs = input.values.width, width = job->layer.width;
    ns_real *room = job->rooms + (int64_t)part * NS_WINDOW * (inputs + width);
    job->shared_groups[part] = -1;
    for (int64_t first = begin * NS_WINDOW; first < end * NS_WINDOW; first += NS_WINDOW) {
        int64_t stop = ns_min(first + NS_WINDOW, input.items.rows);
        view values = input.values;
        if (job->columns) {
            ns_real *out = job->values ? job->values + first * width : room + NS_WINDOW * inputs;
            values = tile_at(out, width, first);
            multiply(with_avx2, stop - first, width, inputs,
                     plain(load_window(&input, first, stop, room), inputs), job->columns, out,
                     false);
        }
        if (!job->sums) continue;
        NS_FOR_PIECES(piece, input.items, first, stop) {
            ns_real *sums = sums_of(job->sums, piece, width);
            IN_BLOCKS(width, sum_moments, values, input.items.rows, piece, sums);
            if (job->columns) settle_piece(values, piece, sums);
        }
        if (job->pooled.values) pool_window(job, values, stop, begin * NS_WINDOW, part);
    }
}

static void join_spares(const layer_job *job, int parts) {
    int64_t width = job->layer.width;
    for (int part = 0; part < parts; part++) {
        if (job->shared_groups[part] < 0) continue;
        maxima best = maxima_at(job->pooled, job->shared_groups[part] * width);
        maxima spare = maxima_at(job->spares, part * width);
        for (int64_t c = 0; c < width; c++) {
            if (ns_pool_score(spare.values[c], job->directions[c]) >
                ns_pool_score(best.values[c], job->directions[c])) {
                best.values[c] = spare.values[c];
                best.holders[c] = spare.holders[c];
            }
        }
    }
}

/* Fills the job's values, or else its pooled ones, and its sums if it has any. */
static ns_status compute_values(ns_context *context, layer_job *job) {
    int64_t inputs = job->input.values.width, width = job->layer.width;
    int64_t rows = job->input.items.rows;
    const ns_real *linear = job->layer.linear;
    int parts = parts_for(context, rows, linear ? inputs * width : width);
    NS_SCRATCH(context, job->rooms, (int64_t)parts * NS_WINDOW * (inputs + width));
    if (linear) NS_SCRATCH(context, job->columns, inputs * width);
    for (int64_t k = 0; linear && k < inputs; k++) {
        for (int64_t c = 0; c < width; c++) job->columns[k * width + c] = linear[c * inputs + k];
    }
    if (job->pooled.values) {
        NS_SCRATCH(context, job->spares.values, parts * width);
        NS_SCRATCH(context, job->spares.holders, parts * width);
    }
    ns_split(context, parts, ns_ceil_div(rows, NS_WINDOW), compute_windows, job);
    if (job->pooled.values) join_spares(job, parts);
    context->release(context, job->rooms);
    return NS_OK;
}

static ns_status start_pool(ns_context *context, layer_job *job, ns_layer_results saved) {
    int64_t width = job->layer.width;
    NS_RESULT(context, job->pooled.values, saved.values, job->members.count);
    NS_RESULT(context, job->pooled.holders, saved.holders, job->members.count);
    NS_SCRATCH(context, job->directions, width);
    for (int64_t c = 0; c < width; c++) {
        job->directions[c] = ns_direction(((const ns_real *)job->layer.weight)[c]);
    }
    for (int64_t group = 0; group < job->members.count; group++) {
        ns_piece whole = ns_whole_item(job->members, group);
        for (int64_t c = 0; whole.begin == whole.end && c < width; c++) {
            job->pooled.values[group * width + c] = 0;
            job->pooled.holders[group * width + c] = -1;
        }
    }
    return NS_OK;
}

NS_INLINE void store_norms(int64_t column, int64_t count, const layer_job *job, int64_t item) {
    ns_piece whole = ns_whole_item(job->input.items, item);
    int64_t width = job->layer.width, rows = whole.end - whole.begin;
    double firsts[BLOCK], seconds[BLOCK];
    total_pieces(column, count, job->sums, whole, width, firsts, seconds);
    for (int64_t c = 0; c < count; c++) {
        double pivot = rows ? sums_of(job->sums, whole, width)[column + c] : 0;
        ns_store_norm(job->norms + item * NS_NORM_FIELDS * width + column + c, job->layer,
                      column + c, (ns_totals){firsts[c], seconds[c]}, pivot, rows, job->eps);
    }
}

NS_TASK(compute_norms, layer_job) {
    for (int64_t item = begin; item < end; item++) {
        IN_BLOCKS(job->layer.width, store_norms, job, item);
    }
}

/* Replaces `input` by the layer's output, which is not yet activated. */
static ns_status forward_layer(ns_context *context, ns_mlp mlp, int number, ns_layer_results saved,
                               source *input) {
    layer_job job = {
        .input = *input, .layer = mlp.layers[number], .members = mlp.members, .eps = mlp.eps};
    int64_t width = job.layer.width, slots = ns_slot_count(mlp.items, NS_WINDOW);
    if (ns_pools(mlp, number)) {
        NS_TRY(start_pool(context, &job, saved));
        input->values = view_of(job.pooled.values, width, NULL);
        input->items = mlp.groups;
    } else if (job.layer.linear) {
        NS_RESULT(context, job.values, saved.values, mlp.x.rows);
        input->values = view_of(job.values, width, NULL);
    }
    NS_RESULT(context, job.norms, saved.norms, mlp.items.count);
    NS_SCRATCH(context, job.sums, slots * NS_SUM_FIELDS * width);
    NS_TRY(compute_values(context, &job));
    ns_share_groups(context, slots * width, mlp.items.count, compute_norms, &job);
    context->release(context, job.sums);
    input->norms = job.norms;
    return NS_OK;
}

typedef struct {
    source last;
    view out;
} output_job;

NS_TASK(store_output, output_job) {
    output_job own = *job;
    if (begin < end) activate(&own.last, begin, end, true, own.out);
}

static ns_status forward(ns_context *context, ns_mlp mlp, const ns_layer_results *saved,
                         ns_result *out) {
    output_job job = {
        .last = source_of(mlp, view_of(mlp.x.data, mlp.x.columns, mlp.items.order), NULL)};
    for (int number = 0; number < mlp.depth; number++) {
        NS_TRY(forward_layer(context, mlp, number, saved[number], &job.last));
    }
    int64_t rows = job.last.items.rows, width = job.last.values.width;
    job.out = view_of(NULL, width, job.last.items.order);
    NS_RESULT(context, job.out.data, out, rows);
    ns_split(context, parts_for(context, rows, width), rows, store_output, &job);
    return NS_OK;
}

#endif
