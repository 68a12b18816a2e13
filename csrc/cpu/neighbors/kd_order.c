/* Each split is at an aligned position, so the tree needs no links. It is by rank and not by value,
 * so outliers and copies cannot unbalance it. */
#include "cpu/neighbors/kd_order.h"

#include <float.h>

#include "common/point_tree.h"
#include "cpu/neighbors/median_split.h"
#include "cpu/primitives/sort.h"

enum { SAMPLES = 16 };

/* Threads share a split where there are this many for each block, as it then takes more passes. */
enum { THREADS_TO_SHARE = 4, PIVOT_SAMPLES = 1024, PIVOT_MARGIN = 40 };

typedef struct {
    ns_matrix pos;
    const int64_t *batch;
    int64_t axes, half;
    /* Below this half, a thread finishes its block depth first, while the points are in cache. */
    int64_t chunk;
    int32_t *ids;
    float *keys, *spare; /* A split uses the part at its own positions. */
    bool is_bad[NS_MAX_PARTS], is_unsorted[NS_MAX_PARTS];
} order_job;

NS_INLINE double coordinate(ns_matrix pos, int64_t id, int64_t axis) {
    return ns_load_float(pos.data, pos.type, id * pos.columns + axis);
}

/* Returns the axis along which every `step`th point spreads most, or -1 if those points
 * coincide. */
NS_INLINE int64_t widest_axis(ns_matrix pos, int64_t axes, const int32_t *ids, int64_t count,
                              int64_t step) {
    int64_t widest = -1;
    double width = 0;
    for (int64_t axis = 0; axis < axes; axis++) {
        double low = INFINITY, high = -INFINITY;
        for (int64_t i = step / 2; i < count; i += step) {
            double x = coordinate(pos, ids[i], axis);
            low = x < low ? x : low;
            high = x > high ? x : high;
        }
        widest = high - low > width ? axis : widest;
        width = high - low > width ? high - low : width;
    }
    return widest;
}

/* Ids that are to be split before their `nth`, and the scratch at their positions. */
typedef struct {
    int32_t *ids;
    float *keys, *spare;
    int64_t count, nth;
} run;

/* What a split sorts by. Keys are float32, which cannot tell far float64 coordinates apart, so they
 * are taken from a nearby origin. */
typedef struct {
    int64_t axis;
    double origin;
} split_rule;

NS_INLINE split_rule rule_for(ns_matrix pos, int64_t axes, run at) {
    int64_t axis = widest_axis(pos, axes, at.ids, at.count, ns_ceil_div(at.count, SAMPLES));
    if (axis < 0) axis = ns_max(widest_axis(pos, axes, at.ids, at.count, 1), 0);
    return (split_rule){axis, pos.type == NS_F64 ? coordinate(pos, at.ids[at.count / 2], axis) : 0};
}

NS_INLINE float key_of(ns_matrix pos, split_rule rule, int64_t id) {
    if (pos.type == NS_F32) return ((const float *)pos.data)[id * pos.columns + rule.axis];
    double x = ((const double *)pos.data)[id * pos.columns + rule.axis] - rule.origin;
    return x > FLT_MAX ? FLT_MAX : x < -FLT_MAX ? -FLT_MAX : (float)x;
}

NS_INLINE void fill_keys(ns_matrix pos, split_rule rule, const int32_t *ids, int64_t count,
                         float *keys) {
    for (int64_t i = 0; i < count; i++) keys[i] = key_of(pos, rule, ids[i]);
}

/* The first position from `low` whose item is above `item`, or with `inclusive`, not below it. */
static int64_t find_border(const order_job *job, int64_t low, int64_t high, int64_t item,
                           bool inclusive) {
    while (low < high) {
        int64_t middle = (low + high) / 2, found = job->batch[job->ids[middle]];
        bool is_past = found > item || (inclusive && found == item);
        low = is_past ? low : middle + 1;
        high = is_past ? middle : high;
    }
    return low;
}

/* The item that lies across the middle of the 2 * half positions from `begin`. If none does, `nth`
 * is 0. */
NS_INLINE run run_at(const order_job *job, int64_t begin, int64_t half) {
    int64_t middle = begin + half, end = ns_min(middle + half, job->pos.rows);
    if (middle >= end) return (run){0};
    if (job->batch) {
        int64_t item = job->batch[job->ids[middle]];
        begin = find_border(job, begin, middle, item, true);
        end = find_border(job, middle, end, item, false);
    }
    return (run){job->ids + begin, job->keys + begin, job->spare + begin, end - begin,
                 middle - begin};
}

NS_INLINE void split(bool with_avx2, const order_job *job, int64_t begin, int64_t half) {
    ns_matrix pos = job->pos;
    run at = run_at(job, begin, half);
    if (at.nth == 0) return;
    if (pos.type == NS_F32) {
        ns_matrix floats = {pos.data, NS_F32, pos.rows, pos.columns};
        fill_keys(floats, rule_for(floats, job->axes, at), at.ids, at.count, at.keys);
    } else {
        ns_matrix doubles = {pos.data, NS_F64, pos.rows, pos.columns};
        fill_keys(doubles, rule_for(doubles, job->axes, at), at.ids, at.count, at.keys);
    }
    ns_ranked_key cut =
        ns_find_nth(with_avx2, at.keys, at.count, at.nth, (uint64_t)at.ids[0], at.spare);
    ns_split_ids(with_avx2, at.ids, at.keys, at.count, cut, at.spare);
}

/* Splits each block of 2 * half positions once, or if it is a chunk, down to its leaves. */
NS_TASK(split_blocks, order_job) {
    int64_t least = job->half < job->chunk ? NS_LEAF : job->half;
    int64_t stop = ns_min(end * 2 * job->half, job->pos.rows);
    for (int64_t at = begin * 2 * job->half; at < stop; at += 2 * least) {
        /* The blocks that start here, largest first. */
        int64_t sizes = at | 2 * job->half;
        for (int64_t half = (sizes & -sizes) / 2; half >= least; half /= 2) {
            split(with_avx2, job, at, half);
        }
    }
}

/* ---- One split by all threads, which gives the order that `split` would ---- */

typedef struct {
    ns_matrix pos;
    split_rule rule;
    run at;
    float low, high; /* Two pivots. The target is nearly always among the few keys between them. */
    ns_ranked_key cut;
    int parts;
    struct {
        int64_t begin, size, between, above_low; /* The last two count its keys. */
        ns_key_counts counts;                    /* For the cut. */
        int64_t ties, front;                     /* How many of its ids go to the front. */
        int64_t front_place;
    } of_part[NS_MAX_PARTS];
} shared_split;

NS_INLINE float pivot_from_sample(const float *sample, int64_t nth) {
    float spare[PIVOT_SAMPLES];
    if (!ns_within(nth, PIVOT_SAMPLES)) return nth < 0 ? -INFINITY : INFINITY;
    return ns_find_nth(false, sample, PIVOT_SAMPLES, nth, 0, spare).key;
}

static void choose_pivots(shared_split *job) {
    run at = job->at;
    float sample[PIVOT_SAMPLES];
    for (int64_t i = 0; i < PIVOT_SAMPLES; i++) {
        sample[i] = key_of(job->pos, job->rule, at.ids[ns_draw_below(0, i, at.count)]);
    }
    int64_t aim = at.nth * PIVOT_SAMPLES / at.count;
    job->low = pivot_from_sample(sample, aim - PIVOT_MARGIN);
    job->high = pivot_from_sample(sample, aim + PIVOT_MARGIN);
}

/* Makes a part's keys, and packs those between the pivots into its spare. */
NS_TASK(sift_keys, shared_split) {
    float *keys = job->at.keys + begin, *spare = job->at.spare + begin;
    fill_keys(job->pos, job->rule, job->at.ids + begin, end - begin, keys);
    int64_t above_low = ns_keep_side(with_avx2, keys, end - begin, job->low, 1, spare);
    job->of_part[part].begin = begin;
    job->of_part[part].size = end - begin;
    job->of_part[part].above_low = above_low;
    job->of_part[part].between = ns_keep_side(with_avx2, spare, above_low, job->high, -1, spare);
}

/* For one thread. Looks among the sifted keys if the target is there, and otherwise among all. */
NS_TASK(find_cut, shared_split) {
    (void)begin, (void)end;
    run at = job->at;
    int64_t between = 0, nth = at.nth;
    for (int i = 0; i < job->parts; i++) {
        memmove(at.spare + between, at.spare + job->of_part[i].begin,
                (size_t)job->of_part[i].between * sizeof *at.spare);
        between += job->of_part[i].between;
        nth -= job->of_part[i].size - job->of_part[i].above_low;
    }
    bool is_sifted = ns_within(nth, between);
    job->cut = ns_find_nth(with_avx2, is_sifted ? at.spare : at.keys,
                           is_sifted ? between : at.count, is_sifted ? nth : at.nth, 0, at.spare);
}

NS_TASK(count_part, shared_split) {
    job->of_part[part].counts = ns_count_keys(job->at.keys + begin, end - begin, job->cut.key);
}

/* Splits a part on its own, and leaves its ids in its spare. */
NS_TASK(split_part, shared_split) {
    run at = job->at;
    ns_ranked_key cut = {job->cut.key, job->of_part[part].ties};
    ns_split_ids(with_avx2, at.ids + begin, at.keys + begin, end - begin, cut, at.spare + begin);
    memcpy(at.spare + begin, at.ids + begin, (size_t)(end - begin) * sizeof *at.ids);
}

NS_TASK(collect_sides, shared_split) {
    run at = job->at;
    int64_t front = job->of_part[part].front, place = job->of_part[part].front_place;
    memcpy(at.ids + place, at.spare + begin, (size_t)front * sizeof *at.ids);
    memcpy(at.ids + at.nth + (begin - place), at.spare + begin + front,
           (size_t)(end - begin - front) * sizeof *at.ids);
}

static void split_together(ns_context *context, const order_job *order, int64_t begin) {
    run at = run_at(order, begin, order->half);
    if (at.nth == 0) return;
    shared_split job = {.pos = order->pos,
                        .rule = rule_for(order->pos, order->axes, at),
                        .at = at,
                        .parts = ns_parts(context, 4 * at.count)};
    choose_pivots(&job);
    ns_split(context, job.parts, at.count, sift_keys, &job);
    ns_split(context, 1, 1, find_cut, &job);
    ns_split(context, job.parts, at.count, count_part, &job);
    /* The ties that go to the front are the first ones. */
    int64_t ties = job.cut.ties, placed = 0;
    for (int i = 0; i < job.parts; i++) {
        ns_key_counts counts = job.of_part[i].counts;
        job.of_part[i].ties = ns_min(ties, counts.through - counts.below);
        job.of_part[i].front = counts.below + job.of_part[i].ties;
        job.of_part[i].front_place = placed;
        ties -= job.of_part[i].ties;
        placed += job.of_part[i].front;
    }
    ns_split(context, job.parts, at.count, split_part, &job);
    ns_split(context, job.parts, at.count, collect_sides, &job);
}

/* ---- The whole cloud ---- */

NS_TASK(inspect_rows, order_job) {
    ns_matrix pos = job->pos;
    int finite = 1, sorted = 1;
    if (pos.type == NS_F32) {
        const float *values = pos.data;
        for (int64_t i = begin * pos.columns; i < end * pos.columns; i++) {
            finite &= values[i] - values[i] == 0;
        }
    } else {
        const double *values = pos.data;
        for (int64_t i = begin * pos.columns; i < end * pos.columns; i++) {
            finite &= ns_is_finite(values[i]);
        }
    }
    for (int64_t i = ns_max(begin, 1); job->batch && i < end; i++) {
        sorted &= job->batch[i - 1] <= job->batch[i];
    }
    for (int64_t i = begin; i < end; i++) job->ids[i] = (int32_t)i;
    job->is_bad[part] = !finite;
    job->is_unsorted[part] = !sorted;
}

static ns_status fail_at_first_bad(ns_context *context, ns_cloud cloud) {
    ns_matrix pos = cloud.pos;
    int64_t i = 0;
    while (ns_is_finite(ns_load_float(pos.data, pos.type, i))) i++;
    return ns_fail_point(context, cloud.name, i / pos.columns,
                         ns_load_float(pos.data, pos.type, i));
}

static ns_status sort_by_item(ns_context *context, ns_ints batch, int32_t *ids) {
    ns_pair *pairs;
    ns_bounds bounds = ns_bounds_of(context, batch.data, batch.count);
    NS_TRY(ns_sort_keys(context, batch.data, batch.count, bounds, &pairs));
    for (int64_t i = 0; i < batch.count; i++) ids[i] = (int32_t)pairs[i].value;
    context->release(context, pairs);
    return NS_OK;
}

ns_status ns_order_cloud(ns_context *context, ns_cloud cloud, int64_t axes, bool is_spatial,
                         int32_t **order) {
    int64_t count = cloud.pos.rows;
    order_job job = {.pos = cloud.pos, .batch = cloud.batch.data, .axes = axes};
    NS_SCRATCH(context, job.ids, count);
    ns_for(context, count, inspect_rows, &job);
    bool is_unsorted = false;
    for (int part = 0; part < NS_MAX_PARTS; part++) {
        if (job.is_bad[part]) return fail_at_first_bad(context, cloud);
        is_unsorted |= job.is_unsorted[part];
    }
    if (is_unsorted) NS_TRY(sort_by_item(context, cloud.batch, job.ids));
    *order = job.ids;
    if (!is_spatial || count <= NS_LEAF) return NS_OK;

    NS_SCRATCH(context, job.keys, 2 * count);
    job.spare = job.keys + count;
    /* It is counted in grains so that tests reach every path with small inputs. */
    job.chunk = ns_max(context->grain / 2, 2 * (int64_t)NS_LEAF);
    for (job.half = (int64_t)1 << (ns_bit_width((uint64_t)count - 1) - 1);; job.half /= 2) {
        int64_t blocks = ns_ceil_div(count, 2 * job.half);
        if (job.half >= job.chunk && ns_threads(context, 2 * count) >= THREADS_TO_SHARE * blocks) {
            for (int64_t begin = 0; begin < count; begin += 2 * job.half)
                split_together(context, &job, begin);
        } else {
            int threads = (int)ns_min(ns_threads(context, 8 * count), blocks);
            ns_share(context, threads, blocks, 1, split_blocks, &job);
        }
        if (job.half < job.chunk) break;
    }
    context->release(context, job.keys);
    return NS_OK;
}
