/* The backward pass through the linear map of a layer that pools, in ns_real. The method, and the
 * names e and F, are in common/graph_norm.h. */
#ifndef NS_CPU_SEGMENT_POOL_BACKWARD_H
#define NS_CPU_SEGMENT_POOL_BACKWARD_H

#include "cpu/segment/forward.h"
#include "cpu/segment/linear_backward.h"

typedef struct {
    linear_job linear;
    ns_items members;
    const int32_t *holders;
    view held; /* The sparse part: what each group's holders get. */
    /* For each item: its first input, F, and F W. */
    ns_real *pivots, *feedbacks, *returns;
    ns_real *grams; /* For each piece of a chunk, the sum of e' h. */
} pool_job;

NS_TASK(prepare_items, pool_job) {
    const linear_job *pass = &job->linear;
    const ns_real *linear = pass->layer.linear;
    int64_t inputs = pass->before.gradient.width, width = pass->layer.width;
    for (int64_t item = begin; item < end; item++) {
        ns_piece whole = ns_whole_item(pass->before.output.items, item);
        if (whole.begin == whole.end) continue;
        ns_real *pivot = job->pivots + item * inputs;
        memmove(pivot, load_window(&pass->before.output, whole.begin, whole.begin + 1, pivot),
                (size_t)inputs * sizeof *pivot);
        ns_real *matrix = job->feedbacks + item * (inputs + 1) * width;
        const ns_real *feedback = pass->own.feedback + item * NS_FEEDBACK_FIELDS * width;
        for (int64_t c = 0; c < width; c++) {
            double value = 0;
            for (int64_t k = 0; k < inputs; k++) {
                matrix[k * width + c] = feedback[NS_RATE * width + c] * linear[c * inputs + k];
                value += (double)pivot[k] * linear[c * inputs + k];
            }
            matrix[inputs * width + c] =
                ns_first_feedback(value, norm_of(&pass->own.output, item) + c, feedback + c, width);
        }
        multiply(with_avx2, inputs + 1, inputs, width, plain(matrix, width), linear,
                 job->returns + item * (inputs + 1) * inputs, false);
    }
}

NS_INLINE void extend_row(const ns_real *restrict input, const ns_real *restrict pivot,
                          int64_t inputs, ns_real *restrict out) {
    for (int64_t k = 0; k < inputs; k++) out[k] = input[k] - pivot[k];
    out[inputs] = 1;
}

NS_INLINE void add_held(int64_t column, int64_t count, ns_real amount,
                        const ns_real *restrict linear, const ns_real *restrict input,
                        ns_real *restrict of_input, ns_real *restrict of_linear) {
    for (int64_t k = 0; k < count; k++) {
        of_input[column + k] += amount * linear[column + k];
        of_linear[column + k] += amount * input[column + k];
    }
}

/* Adds the sparse part of the holders within a piece of a group. They are listed first, since a
 * branch on each would be guessed wrongly in a group that spans windows. */
NS_INLINE void pass_holders(const pool_job *job, ns_piece piece, view input, view of_input,
                            ns_real *partial) {
    int64_t inputs = input.width, width = job->held.width, listed[2 * BLOCK];
    const int32_t *holders = job->holders + piece.item * width;
    const ns_real *amounts = row_of(job->held, piece.item), *linear = job->linear.layer.linear;
    for (int64_t first = 0; first < width; first += (int64_t)2 * BLOCK) {
        int count = 0;
        for (int64_t c = first; c < ns_min(first + (int64_t)2 * BLOCK, width); c++) {
            listed[count] = c;
            count += ns_within(holders[c] - piece.begin, piece.end - piece.begin);
        }
        for (int nth = 0; nth < count; nth++) {
            int64_t c = listed[nth];
            IN_BLOCKS(inputs, add_held, amounts[c], linear + c * inputs, row_of(input, holders[c]),
                      row_of(of_input, holders[c]), partial + c * inputs);
        }
    }
}

NS_TASK(pass_pooled_chunks, pool_job) {
    inflow before = job->linear.before;
    ns_items items = before.output.items;
    int64_t inputs = before.gradient.width, cells = inputs * job->held.width;
    int64_t span = ns_chunk_rows(items.rows), gram_cells = (inputs + 1) * inputs;
    ns_real *room = room_of(&job->linear, part), *extended = room + inputs * 2 * NS_WINDOW;
    for (int64_t first = begin * span; first < ns_min(end * span, items.rows); first += NS_WINDOW) {
        int64_t stop = ns_min(first + NS_WINDOW, items.rows);
        ns_real *place = place_for_gradient(&before, first, room + inputs * NS_WINDOW);
        view of_input = tile_at(place, inputs, first);
        view input =
            tile_at((ns_real *)load_window(&before.output, first, stop, room), inputs, first);
        NS_FOR_PIECES(piece, items, first, stop) {
            int64_t rows = piece.end - piece.begin;
            for (int64_t row = 0; row < rows; row++) {
                extend_row(row_of(input, piece.begin + row), job->pivots + piece.item * inputs,
                           inputs, extended + row * (inputs + 1));
            }
            multiply(with_avx2, rows, inputs, inputs + 1, plain(extended, inputs + 1),
                     job->returns + piece.item * gram_cells, row_of(of_input, piece.begin), false);
            bool goes_on =
                piece.begin % span != 0 && piece.begin > ns_item_start(items, piece.item);
            multiply(with_avx2, inputs + 1, inputs, rows, transposed(extended, inputs + 1),
                     row_of(input, piece.begin), job->grams + ns_slot_of(piece, span) * gram_cells,
                     goes_on);
        }
        ns_real *partial = job->linear.partials + first / span * cells;
        if (first % span == 0) memset(partial, 0, (size_t)cells * sizeof *partial);
        NS_FOR_PIECES(piece, job->members, first, stop) {
            pass_holders(job, piece, input, of_input, partial);
        }
        hand_back(&before, first, stop, place);
    }
}

/* Each item's share of the linear map's gradient follows those of the chunks. */
NS_TASK(finish_items, pool_job) {
    ns_items items = job->linear.before.output.items;
    int64_t inputs = job->linear.before.gradient.width, width = job->held.width;
    int64_t span = ns_chunk_rows(items.rows), gram_cells = (inputs + 1) * inputs;
    for (int64_t item = begin; item < end; item++) {
        ns_piece whole = ns_whole_item(items, item);
        int64_t pieces = ns_piece_count(whole, span), nth = ns_ceil_div(items.rows, span) + item;
        ns_real *gram = job->grams + ns_slot_of(whole, span) * gram_cells;
        if (pieces) IN_BLOCKS(gram_cells, add_partials, gram, pieces, gram_cells, gram);
        multiply(with_avx2, width, inputs, pieces ? inputs + 1 : 0,
                 transposed(job->feedbacks + item * (inputs + 1) * width, width), gram,
                 job->linear.partials + nth * inputs * width, false);
    }
}

static ns_status pass_sparsely(ns_context *context, pool_job job, ns_real *gradient) {
    ns_items items = job.linear.before.output.items;
    int64_t inputs = job.linear.before.gradient.width, width = job.linear.layer.width;
    int64_t span = ns_chunk_rows(items.rows), shares = ns_ceil_div(items.rows, span) + items.count;
    inflow sparse = job.linear.own;
    job.held = view_of(NULL, width, NULL);
    NS_SCRATCH(context, job.held.data, job.members.count * width);
    NS_SCRATCH(context, sparse.feedback, items.count * NS_FEEDBACK_FIELDS * width);
    NS_SCRATCH(context, job.pivots, items.count * inputs);
    NS_SCRATCH(context, job.feedbacks, items.count * (inputs + 1) * width);
    NS_SCRATCH(context, job.returns, items.count * (inputs + 1) * inputs);
    NS_SCRATCH(context, job.grams, ns_slot_count(items, span) * (inputs + 1) * inputs);
    NS_SCRATCH(context, job.linear.partials, shares * inputs * width);
    memset(sparse.feedback, 0,
           (size_t)(items.count * width) * NS_FEEDBACK_FIELDS * sizeof(ns_real));
    pass_all_rows(context, sparse, job.held);
    int parts = parts_for(context, items.count, inputs * inputs * width);
    ns_split(context, parts, items.count, prepare_items, &job);
    NS_TRY(run_chunks(context, &job.linear, 3 * inputs + 1, pass_pooled_chunks, &job));
    ns_split(context, parts, items.count, finish_items, &job);
    add_all_partials(context,
                     (partials_job){job.linear.partials, shares, inputs * width, gradient});
    return NS_OK;
}

NS_TASK(spread_to_holders, pool_job) {
    int64_t width = job->held.width;
    for (int64_t group = begin; group < end; group++) {
        ns_piece whole = ns_whole_item(job->members, group);
        const ns_real *gradients = row_of(job->linear.own.gradient, group);
        const int32_t *holders = job->holders + group * width;
        for (int64_t at = whole.begin; at < whole.end; at++) {
            ns_real *row = row_of(job->held, at);
            for (int64_t c = 0; c < width; c++) row[c] = holders[c] == at ? gradients[c] : 0;
        }
    }
}

static ns_status pass_densely(ns_context *context, pool_job job, ns_real *gradient) {
    layer_job again = {.input = job.linear.before.output, .layer = job.linear.layer};
    int64_t rows = again.input.items.rows, width = again.layer.width;
    job.held = view_of(NULL, width, NULL);
    NS_SCRATCH(context, again.values, rows * width);
    NS_SCRATCH(context, job.held.data, rows * width);
    NS_TRY(compute_values(context, &again));
    ns_share_groups(context, rows * width, job.members.count, spread_to_holders, &job);
    job.linear.own.output.values = view_of(again.values, width, NULL);
    job.linear.own.output.items = again.input.items;
    job.linear.own.gradient = job.held;
    NS_TRY(pass_linear(context, job.linear, gradient));
    context->release(context, again.values);
    context->release(context, job.held.data);
    return NS_OK;
}

#endif
