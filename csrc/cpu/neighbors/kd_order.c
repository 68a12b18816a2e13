/* Each split is at an aligned position, so the tree needs no links. It is by rank and not by value,
 * so outliers and copies cannot unbalance it. */
#include "cpu/neighbors/kd_order.h"

#include "common/point_tree.h"
#include "common/quickselect.h"
#include "cpu/primitives/sort.h"

/* A thread finishes a chunk depth first, while its points are in cache. */
enum { CHUNK = 1 << 13, SAMPLES = 16, LONG_RUN = 256 };

typedef struct {
    ns_matrix pos;
    const int64_t *batch;
    int64_t axes, half;
    uint64_t *words;
    bool is_bad[NS_MAX_PARTS], is_unsorted[NS_MAX_PARTS];
} order_job;

NS_INLINE void exchange(int64_t *a, int64_t *b) {
    int64_t held = *a;
    *a = *b;
    *b = held;
}

/* A long run is first narrowed by Floyd and Rivest's pivots. Each comes from a random sample, and
 * aims just past the target, so that little is left on the target's side. */
void ns_select_nth(int64_t *words, int64_t count, int64_t nth) {
    while (count >= LONG_RUN) {
        int64_t root = (int64_t)1 << ns_bit_width((uint64_t)count) / 4, size = 2 * root * root;
        for (int64_t i = 0; i < size; i++) {
            exchange(&words[i], &words[i + ns_draw_below((uint64_t)words[0], i, count - i)]);
        }
        int64_t pivot = nth * size / count + (2 * nth < count ? root : -root) / 2;
        ns_select_nth(words, size, pivot);
        exchange(&words[pivot], &words[count - 1]);
        int64_t place = ns_partition_words(words, 0, count);
        if (place == nth) return;
        int64_t dropped = place < nth ? place + 1 : 0;
        count = place < nth ? count - dropped : place;
        words += dropped;
        nth -= dropped;
    }
    ns_sort_words(words, count, nth, nth + 1);
}

NS_INLINE double coordinate(ns_matrix pos, uint64_t word, int64_t axis) {
    return ns_load_float(pos.data, pos.type, (uint32_t)word * pos.columns + axis);
}

/* Returns the axis along which every `step`th point spreads most, or -1 if those points
 * coincide. */
NS_INLINE int64_t widest_axis(ns_matrix pos, int64_t axes, const uint64_t *words, int64_t count,
                              int64_t step) {
    int64_t widest = -1;
    double width = 0;
    for (int64_t axis = 0; axis < axes; axis++) {
        double low = INFINITY, high = -INFINITY;
        for (int64_t i = step / 2; i < count; i += step) {
            double x = coordinate(pos, words[i], axis);
            low = x < low ? x : low;
            high = x > high ? x : high;
        }
        widest = high - low > width ? axis : widest;
        width = high - low > width ? high - low : width;
    }
    return widest;
}

NS_INLINE void split_along_widest(ns_matrix pos, int64_t axes, uint64_t *words, int64_t count,
                                  int64_t nth) {
    int64_t axis = widest_axis(pos, axes, words, count, ns_ceil_div(count, SAMPLES));
    if (axis < 0) axis = ns_max(widest_axis(pos, axes, words, count, 1), 0);
    /* Keys are float32, which cannot tell far float64 coordinates apart, so they are taken from a
     * nearby origin. */
    double origin = pos.type == NS_F64 ? coordinate(pos, words[count / 2], axis) : 0;
    for (int64_t i = 0; i < count; i++) {
        double x = coordinate(pos, words[i], axis);
        uint32_t bits = ns_bits_of_float(pos.type == NS_F64 ? (float)(x - origin) : (float)x);
        /* As signed integers, the bits then sort as the floats do. */
        bits ^= (uint32_t)((int32_t)bits >> 31) >> 1;
        words[i] = (uint64_t)bits << 32 | (uint32_t)words[i];
    }
    ns_select_nth((int64_t *)words, count, nth);
}

/* The first position from `low` whose item is above `item`, or with `inclusive`, not below it. */
static int64_t find_border(const order_job *job, int64_t low, int64_t high, int64_t item,
                           bool inclusive) {
    while (low < high) {
        int64_t middle = (low + high) / 2, found = job->batch[(uint32_t)job->words[middle]];
        bool is_past = found > item || (inclusive && found == item);
        low = is_past ? low : middle + 1;
        high = is_past ? middle : high;
    }
    return low;
}

/* Splits the item that lies across the middle of the 2 * half positions from `begin`. */
static void split(const order_job *job, int64_t begin, int64_t half) {
    ns_matrix pos = job->pos;
    int64_t middle = begin + half, end = ns_min(middle + half, pos.rows);
    if (middle >= end) return;
    if (job->batch) {
        int64_t item = job->batch[(uint32_t)job->words[middle]];
        begin = find_border(job, begin, middle, item, true);
        end = find_border(job, middle, end, item, false);
        if (begin == middle) return;
    }
    uint64_t *words = job->words + begin;
    if (pos.type == NS_F32) {
        ns_matrix floats = {pos.data, NS_F32, pos.rows, pos.columns};
        split_along_widest(floats, job->axes, words, end - begin, middle - begin);
    } else {
        ns_matrix doubles = {pos.data, NS_F64, pos.rows, pos.columns};
        split_along_widest(doubles, job->axes, words, end - begin, middle - begin);
    }
}

static void split_down(const order_job *job, int64_t begin, int64_t half) {
    if (half < NS_LEAF || begin >= job->pos.rows) return;
    split(job, begin, half);
    split_down(job, begin, half / 2);
    split_down(job, begin + half, half / 2);
}

NS_TASK(split_blocks, order_job) {
    for (int64_t block = begin; block < end; block++) {
        (job->half < CHUNK ? split_down : split)(job, block * 2 * job->half, job->half);
    }
}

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
    for (int64_t i = begin; i < end; i++) job->words[i] = (uint64_t)i;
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

static ns_status sort_by_item(ns_context *context, ns_ints batch, uint64_t *words) {
    ns_pair *pairs;
    ns_bounds bounds = ns_bounds_of(context, batch.data, batch.count);
    NS_TRY(ns_sort_keys(context, batch.data, batch.count, bounds, &pairs));
    for (int64_t i = 0; i < batch.count; i++) words[i] = (uint64_t)pairs[i].value;
    context->release(context, pairs);
    return NS_OK;
}

ns_status ns_order_cloud(ns_context *context, ns_cloud cloud, int64_t axes, bool is_spatial,
                         uint64_t **order) {
    int64_t count = cloud.pos.rows;
    order_job job = {.pos = cloud.pos, .batch = cloud.batch.data, .axes = axes};
    NS_SCRATCH(context, job.words, count);
    ns_for(context, count, inspect_rows, &job);
    bool is_unsorted = false;
    for (int part = 0; part < NS_MAX_PARTS; part++) {
        if (job.is_bad[part]) return fail_at_first_bad(context, cloud);
        is_unsorted |= job.is_unsorted[part];
    }
    if (is_unsorted) NS_TRY(sort_by_item(context, cloud.batch, job.words));
    *order = job.words;
    if (!is_spatial || count <= NS_LEAF) return NS_OK;

    for (job.half = (int64_t)1 << (ns_bit_width((uint64_t)count - 1) - 1);; job.half /= 2) {
        int64_t blocks = ns_ceil_div(count, 2 * job.half);
        int threads = (int)ns_min(ns_threads(context, 8 * count), blocks);
        ns_share(context, threads, blocks, 1, split_blocks, &job);
        if (job.half < CHUNK) return NS_OK;
    }
}
