/* The backward pass through a norm and its activation, in ns_real. */
#ifndef NS_CPU_SEGMENT_NORM_BACKWARD_H
#define NS_CPU_SEGMENT_NORM_BACKWARD_H

#include "cpu/segment/windows.h"

/* A layer's output, and what flows back into it. */
typedef struct {
    source output;
    view gradient; /* Of the activated values. */
    ns_real *sums, *feedback;
} inflow;

static ns_status make_sums(ns_context *context, inflow *flow) {
    int64_t slots = ns_slot_count(flow->output.items, NS_WINDOW);
    NS_SCRATCH(context, flow->sums, slots * NS_SUM_FIELDS * flow->output.values.width);
    return NS_OK;
}

NS_INLINE void sum_gradients(int64_t column, int64_t count, const inflow *flow, ns_piece piece) {
    int64_t width = flow->gradient.width;
    const ns_real *norm = norm_of(&flow->output, piece.item) + column;
    ns_real first[BLOCK] = {0}, second[BLOCK] = {0}, slope = flow->output.slope;
    for (int64_t at = piece.begin; at < piece.end; at++) {
        keep_rows_apart();
        if (column == 0) {
            fetch_ahead(flow->gradient, at, flow->output.items.rows);
            fetch_ahead(flow->output.values, at, flow->output.items.rows);
        }
        const ns_real *values = row_of(flow->output.values, at) + column;
        const ns_real *gradients = row_of(flow->gradient, at) + column;
        for (int64_t c = 0; c < count; c++) {
            ns_real own = ns_before_activation(gradients[c], values[c], norm + c, width, slope);
            first[c] += own;
            second[c] += own * (values[c] - norm[NS_CENTRE * width + c]);
        }
    }
    ns_real *sums = sums_of(flow->sums, piece, width) + column;
    for (int64_t c = 0; c < count; c++) {
        sums[NS_PIVOT * width + c] = 0;
        sums[NS_FIRST_SUM * width + c] = first[c];
        sums[NS_SECOND_SUM * width + c] = second[c];
    }
}

NS_INLINE void sum_window(const inflow *flow, int64_t begin, int64_t end) {
    NS_FOR_PIECES(piece, flow->output.items, begin, end) {
        IN_BLOCKS(flow->gradient.width, sum_gradients, flow, piece);
    }
}

NS_TASK(sum_windows, inflow) {
    inflow flow = *job;
    for (int64_t first = begin * NS_WINDOW; first < end * NS_WINDOW; first += NS_WINDOW) {
        sum_window(&flow, first, ns_min(first + NS_WINDOW, flow.output.items.rows));
    }
}

typedef struct {
    inflow *flow;
    ns_layer layer;
    ns_items items; /* Those of the statistics. A pool's sums are over groups instead. */
    double *terms;
} feedback_job;

NS_INLINE void store_feedback(int64_t column, int64_t count, const feedback_job *job,
                              int64_t item) {
    const inflow *flow = job->flow;
    ns_piece whole = ns_whole_item(job->items, item);
    int64_t width = job->layer.width;
    double firsts[BLOCK], seconds[BLOCK];
    total_pieces(column, count, flow->sums, ns_whole_item(flow->output.items, item), width, firsts,
                 seconds);
    for (int64_t c = column; c < column + count; c++) {
        ns_store_feedback(flow->feedback + item * NS_FEEDBACK_FIELDS * width + c,
                          job->terms + item * NS_TERM_FIELDS * width + c,
                          norm_of(&flow->output, item) + c, job->layer, c,
                          (ns_totals){firsts[c - column], seconds[c - column]},
                          whole.end - whole.begin);
    }
}

NS_TASK(compute_feedback, feedback_job) {
    for (int64_t item = begin; item < end; item++) {
        IN_BLOCKS(job->layer.width, store_feedback, job, item);
    }
}

/* Turns the flow's sums into its feedback, and into the gradients of the norm's parameters. */
static ns_status finish_sums(ns_context *context, ns_items items, ns_layer layer, inflow *flow,
                             ns_layer_gradients gradients) {
    feedback_job job = {flow, layer, items, NULL};
    int64_t width = layer.width;
    NS_SCRATCH(context, flow->feedback, items.count * NS_FEEDBACK_FIELDS * width);
    NS_SCRATCH(context, job.terms, items.count * NS_TERM_FIELDS * width);
    ns_share_groups(context, ns_slot_count(items, NS_WINDOW) * width, items.count, compute_feedback,
                    &job);
    ns_result *results[] = {gradients.weight, gradients.bias, gradients.mean_scale};
    for (int field = 0; field < NS_TERM_FIELDS; field++) {
        ns_real *out;
        NS_RESULT(context, out, results[field], width);
        for (int64_t c = 0; c < width; c++) {
            double total = 0;
            for (int lane = 0; lane < ns_min(items.count, NS_SUM_LANES); lane++) {
                total += ns_lane_of_terms(job.terms + field * width + c, width, items.count, lane);
            }
            out[c] = ns_settled((ns_real)total);
        }
    }
    context->release(context, job.terms);
    context->release(context, flow->sums);
    return NS_OK;
}

NS_INLINE void pass_row(const ns_real *restrict gradients, const ns_real *restrict values,
                        const ns_real *restrict norm, const ns_real *restrict feedback,
                        int64_t width, ns_real slope, bool is_result, ns_real *restrict out) {
    for (int64_t c = 0; c < width; c++) {
        ns_real own = ns_before_norm(gradients[c], values[c], norm + c, feedback + c, width, slope);
        out[c] = is_result ? ns_settled(own) : own;
    }
}

/* Stores the gradient of the values at [begin, end). */
NS_INLINE void pass_norm(const inflow *flow, int64_t begin, int64_t end, bool is_result, view out) {
    NS_FOR_PIECES(piece, flow->output.items, begin, end) {
        const ns_real *norm = norm_of(&flow->output, piece.item);
        const ns_real *feedback = flow->feedback + piece.item * NS_FEEDBACK_FIELDS * out.width;
        for (int64_t at = piece.begin; at < piece.end; at++) {
            fetch_ahead(flow->gradient, at, flow->output.items.rows);
            fetch_ahead(flow->output.values, at, flow->output.items.rows);
            fetch_ahead(out, at, flow->output.items.rows);
            pass_row(row_of(flow->gradient, at), row_of(flow->output.values, at), norm, feedback,
                     out.width, flow->output.slope, is_result, row_of(out, at));
        }
    }
}

typedef struct {
    inflow flow;
    view out;
} passing_job;

NS_TASK(pass_rows, passing_job) {
    passing_job own = *job;
    if (begin < end) pass_norm(&own.flow, begin, end, true, own.out);
}

static void pass_all_rows(ns_context *context, inflow flow, view out) {
    int64_t rows = flow.output.items.rows;
    ns_split(context, parts_for(context, rows, out.width), rows, pass_rows,
             &(passing_job){flow, out});
}

#endif
