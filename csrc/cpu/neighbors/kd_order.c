/* Each split is at an aligned position, so the tree needs no links. It is by rank and not by value,
 * so outliers and copies cannot unbalance it. */
#include "cpu/neighbors/kd_order.h"

#include "common/point_tree.h"
#include "common/quickselect.h"
#include "cpu/primitives/sort.h"

enum { SAMPLES = 16, LONG_RUN = 256 };

/* Threads share a split where there are this many for each block, as it then takes a second pass.
 */
enum { THREADS_TO_SHARE = 4, PIVOT_SAMPLES = 1024, PIVOT_MARGIN = 40 };

typedef struct {
    ns_matrix pos;
    const int64_t *batch;
    int64_t axes, half;
    /* Below this half, a thread finishes its block depth first, while the points are in cache. */
    int64_t chunk;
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

/* What a split sorts by. Keys are float32, which cannot tell far float64 coordinates apart, so they
 * are taken from a nearby origin. */
typedef struct {
    int64_t axis;
    double origin;
} split_rule;

NS_INLINE split_rule rule_for(ns_matrix pos, int64_t axes, const uint64_t *words, int64_t count) {
    int64_t axis = widest_axis(pos, axes, words, count, ns_ceil_div(count, SAMPLES));
    if (axis < 0) axis = ns_max(widest_axis(pos, axes, words, count, 1), 0);
    return (split_rule){axis, pos.type == NS_F64 ? coordinate(pos, words[count / 2], axis) : 0};
}

NS_INLINE uint64_t with_key(ns_matrix pos, split_rule rule, uint64_t word) {
    double x = coordinate(pos, word, rule.axis);
    uint32_t bits = ns_bits_of_float(pos.type == NS_F64 ? (float)(x - rule.origin) : (float)x);
    /* As signed integers, the bits then sort as the floats do. */
    bits ^= (uint32_t)((int32_t)bits >> 31) >> 1;
    return (uint64_t)bits << 32 | (uint32_t)word;
}

NS_INLINE void split_along_widest(ns_matrix pos, int64_t axes, uint64_t *words, int64_t count,
                                  int64_t nth) {
    split_rule rule = rule_for(pos, axes, words, count);
    for (int64_t i = 0; i < count; i++) words[i] = with_key(pos, rule, words[i]);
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

/* Words of which the `nth` smallest is to go to that place. */
typedef struct {
    uint64_t *words;
    int64_t count, nth;
} cut;

/* The item that lies across the middle of the 2 * half positions from `begin`. If none does, `nth`
 * is 0. */
NS_INLINE cut cut_at(const order_job *job, int64_t begin, int64_t half) {
    int64_t middle = begin + half, end = ns_min(middle + half, job->pos.rows);
    if (middle >= end) return (cut){0};
    if (job->batch) {
        int64_t item = job->batch[(uint32_t)job->words[middle]];
        begin = find_border(job, begin, middle, item, true);
        end = find_border(job, middle, end, item, false);
    }
    return (cut){job->words + begin, end - begin, middle - begin};
}

static void split(const order_job *job, int64_t begin, int64_t half) {
    ns_matrix pos = job->pos;
    cut at = cut_at(job, begin, half);
    if (at.nth == 0) return;
    if (pos.type == NS_F32) {
        ns_matrix floats = {pos.data, NS_F32, pos.rows, pos.columns};
        split_along_widest(floats, job->axes, at.words, at.count, at.nth);
    } else {
        ns_matrix doubles = {pos.data, NS_F64, pos.rows, pos.columns};
        split_along_widest(doubles, job->axes, at.words, at.count, at.nth);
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
        (job->half < job->chunk ? split_down : split)(job, block * 2 * job->half, job->half);
    }
}

/* One split by all threads. Two pivots from a sample make three classes of words, and the target is
 * nearly always in the small one between them. */
typedef struct {
    ns_matrix pos;
    split_rule rule;
    int64_t *words, *spare, pivots[2];
    /* The sizes of each part's classes, and where they go. */
    int64_t sizes[3][NS_MAX_PARTS], starts[3][NS_MAX_PARTS];
} shared_split;

/* Moves the words below the pivot to the front, and counts them. */
NS_INLINE int64_t move_to_front(int64_t *words, int64_t count, int64_t pivot) {
    int64_t below = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t word = words[i];
        words[i] = words[below];
        words[below] = word;
        below += word < pivot;
    }
    return below;
}

NS_TASK(classify_words, shared_split) {
    ns_matrix pos = job->pos;
    split_rule rule = job->rule;
    int64_t *own = job->spare + begin, *words = job->words + begin, count = end - begin;
    for (int64_t i = 0; i < count; i++) own[i] = (int64_t)with_key(pos, rule, (uint64_t)words[i]);
    int64_t low = job->sizes[0][part] = move_to_front(own, count, job->pivots[0]);
    int64_t between = job->sizes[1][part] = move_to_front(own + low, count - low, job->pivots[1]);
    job->sizes[2][part] = count - low - between;
}

NS_TASK(collect_classes, shared_split) {
    for (int kind = 0; begin < end; begin += job->sizes[kind++][part]) {
        memcpy(job->words + job->starts[kind][part], job->spare + begin,
               (size_t)job->sizes[kind][part] * sizeof *job->words);
    }
}

static ns_status split_together(ns_context *context, const order_job *order, int64_t begin) {
    cut at = cut_at(order, begin, order->half);
    if (at.nth == 0 || at.count < PIVOT_SAMPLES) {
        split(order, begin, order->half);
        return NS_OK;
    }
    shared_split job = {.pos = order->pos,
                        .rule = rule_for(order->pos, order->axes, at.words, at.count),
                        .words = (int64_t *)at.words};
    int64_t sample[PIVOT_SAMPLES] = {0}, size = PIVOT_SAMPLES;
    /* One from each stretch, as the words must be distinct. */
    for (int64_t i = 0, step = at.count / size; i < size; i++) {
        sample[i] =
            (int64_t)with_key(job.pos, job.rule, at.words[i * step + ns_draw_below(0, i, step)]);
    }
    for (int i = 0; i < 2; i++) {
        int64_t aim = at.nth * size / at.count + (i ? PIVOT_MARGIN : -PIVOT_MARGIN);
        int64_t rank = aim < 0 ? 0 : aim < size ? aim : size - 1;
        ns_select_nth(sample, size, rank);
        job.pivots[i] = sample[rank];
    }
    NS_SCRATCH(context, job.spare, at.count);
    int parts = ns_parts(context, 4 * at.count);
    ns_split(context, parts, at.count, classify_words, &job);
    int64_t placed = 0, first = 0, stop = 0; /* The last two bound the target's class. */
    for (int kind = 0; kind < 3; kind++) {
        for (int part = 0; part < parts; part++) {
            job.starts[kind][part] = placed;
            placed += job.sizes[kind][part];
        }
        if (stop <= at.nth) first = stop, stop = placed;
    }
    ns_split(context, parts, at.count, collect_classes, &job);
    context->release(context, job.spare);
    ns_select_nth(job.words + first, stop - first, at.nth - first);
    return NS_OK;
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

    /* It is counted in grains so that tests reach every path with small inputs. */
    job.chunk = ns_max(context->grain / 2, 2 * (int64_t)NS_LEAF);
    for (job.half = (int64_t)1 << (ns_bit_width((uint64_t)count - 1) - 1);; job.half /= 2) {
        int64_t blocks = ns_ceil_div(count, 2 * job.half);
        int threads = ns_threads(context, 8 * count);
        if (job.half >= job.chunk && ns_threads(context, 2 * count) >= THREADS_TO_SHARE * blocks) {
            for (int64_t begin = 0; begin < count; begin += 2 * job.half) {
                NS_TRY(split_together(context, &job, begin));
            }
        } else {
            ns_share(context, (int)ns_min(threads, blocks), blocks, 1, split_blocks, &job);
        }
        if (job.half < job.chunk) return NS_OK;
    }
}
