/* Fitting each item's points into a unit sphere. */
#include "common/unit_sphere.h"
#include "cpu/kernels.h"
#include "cpu/segment/items.h"

typedef struct {
    ns_matrix pos, weights;
    ns_items items;
    double *centres;
    void *out, *diameters;
} sphere_job;

/* An item's points are moved while they are still in the cache. */
NS_INLINE void fit_item(const sphere_job *job, ns_matrix pos, ns_matrix weights, int64_t item) {
    ns_piece whole = ns_whole_item(job->items, item);
    int64_t span = ns_chunk_rows(pos.rows), pieces = ns_piece_count(whole, span);
    double diameter = 0, *centre = job->centres + item * pos.columns;
    for (int64_t axis = 0; axis < pos.columns; axis++) {
        ns_axis_spread spread = ns_no_spread();
        for (int64_t nth = 0; nth < pieces; nth++) {
            ns_piece piece = ns_nth_piece(whole, span, nth);
            spread =
                ns_join_spreads(spread, ns_spread_of_piece(pos, weights, job->items, piece, axis));
        }
        centre[axis] = ns_centre_of(spread);
        diameter = ns_longest_side(diameter, spread);
    }
    ns_store_float(job->diameters, pos.type, item, diameter);
    for (int64_t position = whole.begin; position < whole.end; position++) {
        ns_store_in_sphere(job->out, pos, ns_row_at(job->items, position), centre, diameter);
    }
}

NS_TASK(fit_items, sphere_job) {
    sphere_job own = *job;
    bool is_usual = own.pos.type == NS_F32 && own.pos.columns == 3;
    ns_matrix usual = {own.pos.data, NS_F32, own.pos.rows, 3};
    for (int64_t item = begin; item < end; item++) {
        if (is_usual && !own.weights.data) {
            fit_item(&own, usual, (ns_matrix){0}, item);
        } else if (is_usual) {
            fit_item(&own, usual, own.weights, item);
        } else {
            fit_item(&own, own.pos, own.weights, item);
        }
    }
}

ns_status ns_cpu_unit_sphere(ns_context *context, ns_matrix pos, ns_items items, ns_matrix weights,
                             ns_result *out, ns_result *diameters) {
    NS_TRY(ns_check_items(context, items));
    sphere_job job = {.pos = pos, .weights = weights, .items = items};
    NS_SCRATCH(context, job.centres, items.count * pos.columns);
    NS_RESULT(context, job.out, out, pos.rows);
    NS_RESULT(context, job.diameters, diameters, items.count);
    ns_share_groups(context, pos.rows * pos.columns, items.count, fit_items, &job);
    return NS_OK;
}
