/* The least and the greatest value of each column. */
#include "common/number.h"
#include "cpu/kernels.h"
#include "cpu/primitives/bounding_box.h"

ns_status ns_cpu_column_bounds(ns_context *context, ns_matrix pos, ns_result *bounds) {
    int64_t columns = pos.columns, run = ns_ceil_div(pos.rows, ns_parts(context, pos.rows));
    ns_number *boxes;
    void *out;
    NS_TRY(ns_find_boxes(context, pos, run, &boxes));
    NS_RESULT(context, out, bounds, 2);
    for (int64_t column = 0; column < columns; column++) {
        double low = INFINITY, high = -INFINITY;
        for (int64_t box = 0; box * run < pos.rows; box++) {
            low = fmin(low, boxes[2 * box * columns + column].floating);
            high = fmax(high, boxes[(2 * box + 1) * columns + column].floating);
        }
        /* Adding 0 gives both zeros one sign. */
        ns_store_float(out, pos.type, column, low + 0.0);
        ns_store_float(out, pos.type, columns + column, high + 0.0);
    }
    return NS_OK;
}
