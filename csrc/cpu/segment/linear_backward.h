/* The backward pass through a layer's linear map, in ns_real. It is one pass over windows of rows,
 * which also takes the sums for the norm of the layer before. */
#ifndef NS_CPU_SEGMENT_LINEAR_BACKWARD_H
#define NS_CPU_SEGMENT_LINEAR_BACKWARD_H

#include "cpu/segment/norm_backward.h"

typedef struct {
    ns_layer layer;
    /* The gradient of `before` is to be filled, unless it has no data. So are its sums. */
    inflow own, before;
    ns_real *rooms; /* For each part, `room_width` columns of a window. */
    int64_t room_width;
    ns_real *partials; /* For each chunk, its share of the linear map's gradient. */
} linear_job;

NS_INLINE ns_real *room_of(const linear_job *job, int part) {
    return job->rooms + (int64_t)part * NS_WINDOW * job->room_width;
}

/* Where to compute a window of the input's gradient: in its place, unless it is that of x. */
NS_INLINE ns_real *place_for_gradient(const inflow *before, int64_t first, ns_real *room) {
    return before->sums ? row_of(before->gradient, first) : room;
}

NS_INLINE void hand_back(const inflow *before, int64_t first, int64_t stop, ns_real *place) {
    int64_t width = before->gradient.width;
    if (before->sums) {
        sum_window(before, first, stop);
        return;
    }
    for (int64_t at = first; before->gradient.data && at < stop; at++, place += width) {
        ns_real *row = row_of(before->gradient, at);
        for (int64_t k = 0; k < width; k++) row[k] = ns_settled(place[k]);
    }
}

/* The partials are transposed, as a layer's width suits the vectors more often than x's does. */
NS_TASK(pass_chunks, linear_job) {
    inflow own = job->own, before = job->before;
    int64_t inputs = before.gradient.width, width = job->layer.width;
    int64_t rows = before.output.items.rows, span = ns_chunk_rows(rows);
    ns_real *of_values = room_of(job, part), *room = of_values + NS_WINDOW * width;
    for (int64_t first = begin * span; first < ns_min(end * span, rows); first += NS_WINDOW) {
        int64_t stop = ns_min(first + NS_WINDOW, rows);
        const ns_real *input = load_window(&before.output, first, stop, room);
        pass_norm(&own, first, stop, false, tile_at(of_values, width, first));
        multiply(with_avx2, inputs, width, stop - first, transposed(input, inputs), of_values,
                 job->partials + first / span * inputs * width, first % span != 0);
        if (!before.gradient.data) continue;
        ns_real *place = place_for_gradient(&before, first, room);
        multiply(with_avx2, stop - first, inputs, width, plain(of_values, width), job->layer.linear,
                 place, false);
        hand_back(&before, first, stop, place);
    }
}

/* Adds up `count` arrays of `cells`, for at most a block of those. */
NS_INLINE void add_partials(int64_t cell, int64_t block, const ns_real *partials, int64_t count,
                            int64_t cells, ns_real *out) {
    double totals[BLOCK] = {0};
    for (int64_t nth = 0; nth < count; nth++) {
        for (int64_t c = 0; c < block; c++) totals[c] += partials[nth * cells + cell + c];
    }
    for (int64_t c = 0; c < block; c++) out[cell + c] = ns_settled((ns_real)totals[c]);
}

typedef struct {
    const ns_real *partials;
    int64_t count, cells;
    ns_real *out;
} partials_job;

NS_TASK(add_cells, partials_job) {
    IN_BLOCKS(end - begin, add_partials, job->partials + begin, job->count, job->cells,
              job->out + begin);
}

static void add_all_partials(ns_context *context, partials_job job) {
    ns_split(context, parts_for(context, job.cells, job.count), job.cells, add_cells, &job);
}

/* Runs the task on the chunks, with rooms of the given width. */
static ns_status run_chunks(ns_context *context, linear_job *job, int64_t room_width, ns_task task,
                            void *argument) {
    int64_t rows = job->before.output.items.rows;
    int parts = parts_for(context, rows, 2 * job->before.gradient.width * job->layer.width);
    job->room_width = room_width;
    NS_SCRATCH(context, job->rooms, (int64_t)parts * NS_WINDOW * room_width);
    ns_split(context, parts, ns_ceil_div(rows, ns_chunk_rows(rows)), task, argument);
    context->release(context, job->rooms);
    return NS_OK;
}

static ns_status pass_linear(ns_context *context, linear_job job, ns_real *gradient) {
    int64_t inputs = job.before.gradient.width, width = job.layer.width, cells = inputs * width;
    int64_t rows = job.before.output.items.rows, chunks = ns_ceil_div(rows, ns_chunk_rows(rows));
    NS_SCRATCH(context, job.partials, (chunks + 1) * cells);
    NS_TRY(run_chunks(context, &job, inputs + width, pass_chunks, &job));
    ns_real *total = job.partials + chunks * cells;
    add_all_partials(context, (partials_job){job.partials, chunks, cells, total});
    for (int64_t c = 0; c < width; c++) {
        for (int64_t k = 0; k < inputs; k++) gradient[c * inputs + k] = total[k * width + c];
    }
    context->release(context, job.partials);
    return NS_OK;
}

#endif
