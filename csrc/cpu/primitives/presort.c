#include "cpu/primitives/presort.h"

#include "cpu/primitives/gather.h"
#include "cpu/primitives/radix_buckets.h"

/* 24 MB and 256 KB at the usual grain. They are counted in grains so that tests reach this code
 * with small inputs. */
enum { CACHED_GRAINS = 1536, SPAN_GRAINS = 16 };
enum { MOST_BITS = 8, WIDEST_ROW = 24, QUEUE = 64 };

/* Positions wait in a queue for each span. A full queue's rows are still in cache, and are written
 * as whole cache lines. */
typedef struct {
    uint32_t positions[QUEUE];
    uint32_t padding[16];
} queue;

typedef struct {
    ns_scatter_plan *plan;
    ns_digit by;
    int64_t *next; /* [parts][buckets] */
    queue *queues; /* [parts][buckets] */
    const char *rows;
    int64_t row_bytes;
} presort_job;

NS_INLINE void fetch_next(const void *place, int64_t bytes) {
    for (int64_t i = 0; i < bytes; i += NS_CACHE_LINE)
        __builtin_prefetch((const char *)place + bytes + i, 1, 2);
}

NS_INLINE void move_rows(char *out, const char *rows, int64_t bytes, const uint32_t *positions,
                         int64_t count, int64_t piece) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < count; j++)
        ns_copy_row(out + j * bytes, rows + positions[j] * bytes, bytes, piece);
}

NS_INLINE void empty_queue(const presort_job *job, const uint32_t *positions, int64_t count,
                           int64_t slot) {
    const ns_scatter_plan *plan = job->plan;
    const int64_t *index = plan->index.data, bytes = job->row_bytes;
    uint32_t *groups = plan->sorted.groups + slot;
    fetch_next(groups, sizeof(uint32_t[QUEUE]));
#pragma GCC unroll 4
    for (int64_t j = 0; j < count; j++) groups[j] = (uint32_t)index[positions[j]];
    if (plan->sorted.positions) {
        fetch_next(plan->sorted.positions + slot, sizeof(uint32_t[QUEUE]));
        memcpy(plan->sorted.positions + slot, positions, (size_t)count * sizeof *positions);
    }
    if (!job->rows) return;
    char *out = (char *)plan->sorted.rows + slot * bytes;
    fetch_next(out, bytes * QUEUE);
    NS_IN_PIECES(bytes, piece, move_rows(out, job->rows, bytes, positions, count, piece));
}

NS_TASK(fill_spans, presort_job) {
    const int64_t *index = job->plan->index.data, bytes = job->row_bytes;
    const char *rows = job->rows ? job->rows : (const char *)index;
    int64_t *next = job->next + part * job->by.buckets;
    queue *queues = job->queues + part * job->by.buckets;
    uint32_t lengths[1 << MOST_BITS] = {0};
    for (int64_t i = begin, shift = job->by.shift; i < end; i++) {
        ns_read_ahead(index + i, 1);
        ns_read_ahead(rows + i * bytes, 1);
        int64_t b = index[i] >> shift;
        queues[b].positions[lengths[b]++] = (uint32_t)i;
        if (__builtin_expect(lengths[b] < QUEUE, 1)) continue;
        empty_queue(job, queues[b].positions, QUEUE, next[b]);
        next[b] += QUEUE;
        lengths[b] = 0;
    }
    for (int64_t b = 0; b < job->by.buckets; b++)
        empty_queue(job, queues[b].positions, lengths[b], next[b]);
}

/* Whether a presort is worth its cost. It is sooner with more than two threads, as each would
 * otherwise filter the whole index. */
static bool pays(const ns_context *context, const ns_scatter_plan *plan, ns_presort needs) {
    int64_t count = plan->index.count, groups = plan->groups;
    return needs.row_bytes <= WIDEST_ROW && count <= UINT32_MAX &&
           groups <= ns_min(2 * count, UINT32_MAX) &&
           groups > context->grain * CACHED_GRAINS / ns_ceil_div(plan->threads, 2) /
                        needs.bytes_per_group &&
           ns_is_scattered(plan->index.data, count, 0, groups - 1);
}

ns_status ns_presort_input(ns_context *context, ns_scatter_plan *plan, ns_presort needs) {
    if (!pays(context, plan, needs)) return NS_OK;
    int64_t count = plan->index.count;
    int64_t span = ns_max(context->grain * SPAN_GRAINS / needs.bytes_per_group, 1);
    int bits = ns_bit_width((uint64_t)ns_max(plan->groups / span, 4 * (int64_t)plan->threads));
    presort_job job = {.plan = plan, .row_bytes = needs.row_bytes};
    job.by = ns_leading_digit(0, (uint64_t)plan->groups - 1, (int)ns_min(bits, MOST_BITS));
    NS_SCRATCH(context, plan->sorted.groups, count);
    if (needs.keeps_positions) NS_SCRATCH(context, plan->sorted.positions, count);
    if (needs.rows) {
        char *copy;
        NS_SCRATCH(context, copy, count * needs.row_bytes);
        job.rows = *needs.rows;
        *needs.rows = plan->sorted.rows = copy;
    }
    NS_TRY(ns_place_buckets(context, plan->index.data, count, job.by, &job.next));
    NS_SCRATCH(context, plan->sorted.starts, job.by.buckets + 1);
    memcpy(plan->sorted.starts, job.next, (size_t)job.by.buckets * sizeof *job.next);
    plan->sorted.starts[job.by.buckets] = count;
    plan->span = (int64_t)1 << job.by.shift;
    NS_SCRATCH(context, job.queues, ns_parts(context, count) * job.by.buckets);
    ns_for(context, count, fill_spans, &job);
    context->release(context, job.queues);
    return NS_OK;
}
