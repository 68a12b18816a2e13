#include "cpu/primitives/bounding_box.h"

#include "common/lattice.h"

/* A multiple of the vector width and of 1, 2, 3, 4 and 6 columns, so that each lane stays with one
 * column. */
enum { LANES = 24 };

typedef struct {
    ns_matrix pos;
    int64_t run;
    ns_number *boxes;
    bool non_finite[NS_MAX_PARTS];
} box_job;

/* Treats the rows as one flat array, which vectorises. Returns how many values it covered. */
NS_INLINE int64_t widen_by_lanes(const float *values, int64_t count, int64_t columns,
                                 ns_number *low, ns_number *high, bool *non_finite) {
    if (LANES % columns != 0 || count < LANES) return 0;
    typedef float vector __attribute__((vector_size(32)));
    typedef int32_t mask __attribute__((vector_size(32)));
    enum { VECTORS = LANES / 8 };
    vector least[VECTORS], most[VECTORS], poison = {0};
    memcpy(least, values, sizeof least);
    memcpy(most, values, sizeof most);
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        for (int64_t v = 0; v < VECTORS; v++) {
            vector x;
            memcpy(&x, values + i + v * 8, sizeof x);
            mask below = x<least[v], above = x> most[v];
            least[v] = (vector)((below & (mask)x) | (~below & (mask)least[v]));
            most[v] = (vector)((above & (mask)x) | (~above & (mask)most[v]));
            poison = (vector)((mask)poison | (mask)(x - x));
        }
    }
    for (int64_t lane = 0, c = 0; lane < LANES; lane++, c = c + 1 < columns ? c + 1 : 0) {
        double a = least[lane / 8][lane % 8], b = most[lane / 8][lane % 8];
        low[c].floating = a < low[c].floating ? a : low[c].floating;
        high[c].floating = b > high[c].floating ? b : high[c].floating;
        *non_finite |= poison[lane % 8] != 0;
    }
    return i;
}

NS_INLINE bool find_box(ns_matrix pos, ns_type type, int64_t begin, int64_t end, ns_number *low) {
    int64_t columns = pos.columns, first = begin * columns, stop = end * columns;
    ns_number *high = low + columns;
    bool non_finite = false;
    for (int64_t c = 0; c < columns; c++) {
        low[c] = high[c] = ns_load_number(pos.data, type, first + c);
    }
    if (type == NS_F32) {
        const float *values = (const float *)pos.data + first;
        first += widen_by_lanes(values, stop - first, columns, low, high, &non_finite);
    }
    /* Column by column within a stretch that stays in cache, so that the bounds are registers. */
    for (int64_t stretch = 256 * columns; first < stop; first += stretch) {
        for (int64_t c = 0; c < columns; c++) {
            ns_number least = low[c], most = high[c];
            for (int64_t i = first + c; i < ns_min(first + stretch, stop); i += columns) {
                ns_number x = ns_load_number(pos.data, type, i);
                if (type == NS_I64) {
                    least.integer = ns_min(least.integer, x.integer);
                    most.integer = ns_max(most.integer, x.integer);
                } else {
                    least.floating = x.floating < least.floating ? x.floating : least.floating;
                    most.floating = x.floating > most.floating ? x.floating : most.floating;
                    non_finite |= !ns_is_finite(x.floating);
                }
            }
            low[c] = least;
            high[c] = most;
        }
    }
    return non_finite;
}

NS_TASK(box_runs, box_job) {
    ns_matrix pos = job->pos;
    for (int64_t run = begin; run < end; run++) {
        int64_t first = run * job->run, stop = ns_min(first + job->run, pos.rows);
        ns_number *box = job->boxes + run * 2 * pos.columns;
        bool non_finite = pos.type == NS_F32   ? find_box(pos, NS_F32, first, stop, box)
                          : pos.type == NS_F64 ? find_box(pos, NS_F64, first, stop, box)
                                               : find_box(pos, NS_I64, first, stop, box);
        if (non_finite) job->non_finite[part] = true;
    }
}

ns_status ns_find_boxes(ns_context *context, ns_matrix pos, int64_t run, ns_number **boxes) {
    box_job job = {.pos = pos, .run = run};
    int64_t runs = ns_ceil_div(pos.rows, run);
    NS_SCRATCH(context, job.boxes, runs * 2 * pos.columns);
    ns_split(context, ns_parts(context, pos.rows), runs, box_runs, &job);
    for (int part = 0; part < NS_MAX_PARTS; part++) {
        if (!job.non_finite[part]) continue;
        int64_t i = 0;
        while (ns_is_finite(ns_load_float(pos.data, pos.type, i))) i++;
        return ns_fail_coordinate(context, i / pos.columns, ns_load_float(pos.data, pos.type, i));
    }
    *boxes = job.boxes;
    return NS_OK;
}
