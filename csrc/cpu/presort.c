#include "cpu/presort.h"

#include "cpu/digit.h"

/* Bytes, in grains so that tests reach this code with small inputs: 12 MB and 256 KB. */
enum { CACHED_GRAINS = 768, SPAN_GRAINS = 16 };
enum { MOST_BITS = 8, WIDEST_ROW = 24, BLOCK = 256 };

typedef struct {
    ns_sweep *sweep;
    ns_digit by;
    int64_t *next; /* [parts][buckets] */
    const char *rows;
    int64_t row_bytes;
} presort_job;

/* In two pieces of a constant size, which may overlap, so that no call is made. */
NS_INLINE void move_rows(char *out, const char *rows, int64_t bytes, const int64_t *slots,
                         int64_t count, int64_t piece) {
    for (int64_t j = 0, slot = slots[0], second = slots[1]; j < count; j++, rows += bytes) {
        int64_t third = slots[j + 2];
        char *to = out + slot * bytes;
        __builtin_prefetch(to + 128, 1);
        memcpy(to, rows, (size_t)piece);
        memcpy(to + bytes - piece, rows + bytes - piece, (size_t)piece);
        slot = second;
        second = third;
    }
}

NS_TASK(fill_spans, presort_job) {
    const ns_sweep *sweep = job->sweep;
    int64_t *next = job->next + part * job->by.buckets, bytes = job->row_bytes;
    uint32_t narrow[BLOCK] = {0};
    for (int64_t first = begin; first < end; first += BLOCK) {
        int64_t count = ns_min(BLOCK, end - first), slots[BLOCK + 2];
        const int64_t *index = sweep->index.data + first;
        ns_claim_buckets(job->by, index, count, next, slots);
        slots[count] = slots[count + 1] = 0;
        for (int64_t j = 0; j < count; j++) narrow[j] = (uint32_t)index[j];
        move_rows((char *)sweep->sorted.groups, (const char *)narrow, 4, slots, count, 4);
        if (sweep->sorted.positions) {
            for (int64_t j = 0; j < count; j++) narrow[j] = (uint32_t)(first + j);
            move_rows((char *)sweep->sorted.positions, (const char *)narrow, 4, slots, count, 4);
        }
        if (!job->rows) continue;
        char *out = sweep->sorted.rows;
        const char *rows = job->rows + first * bytes;
        switch (ns_bit_width((uint64_t)bytes)) {
        case 1: move_rows(out, rows, 1, slots, count, 1); break;
        case 2: move_rows(out, rows, bytes, slots, count, 2); break;
        case 3: move_rows(out, rows, bytes, slots, count, 4); break;
        case 4: move_rows(out, rows, bytes, slots, count, 8); break;
        default: move_rows(out, rows, bytes, slots, count, 16);
        }
    }
}

/* With more threads it pays sooner, as it spares each of them a filter of the whole index. */
static bool pays(const ns_context *context, const ns_sweep *sweep, ns_presort plan) {
    int64_t count = sweep->index.count, groups = sweep->groups;
    return plan.row_bytes <= WIDEST_ROW && count <= UINT32_MAX &&
           groups <= ns_min(2 * count, UINT32_MAX) &&
           groups > context->grain * CACHED_GRAINS / sweep->parts / plan.bytes_per_group &&
           ns_is_scattered(sweep->index.data, count, 0, groups - 1);
}

ns_status ns_presort_sweep(ns_context *context, ns_sweep *sweep, ns_presort plan) {
    if (!pays(context, sweep, plan)) return NS_OK;
    int64_t count = sweep->index.count;
    int64_t span = ns_max(context->grain * SPAN_GRAINS / plan.bytes_per_group, 1);
    int bits = ns_bit_width((uint64_t)ns_max(sweep->groups / span, 4 * (int64_t)sweep->parts));
    presort_job job = {.sweep = sweep, .row_bytes = plan.row_bytes};
    job.by = ns_leading_digit(0, (uint64_t)sweep->groups - 1, (int)ns_min(bits, MOST_BITS));
    NS_SCRATCH(context, sweep->sorted.groups, count);
    if (plan.needs_positions) NS_SCRATCH(context, sweep->sorted.positions, count);
    if (plan.rows) {
        char *copy;
        NS_SCRATCH(context, copy, count * plan.row_bytes);
        job.rows = *plan.rows;
        *plan.rows = sweep->sorted.rows = copy;
    }
    NS_TRY(ns_place_buckets(context, sweep->index.data, count, job.by, &job.next));
    NS_SCRATCH(context, sweep->sorted.starts, job.by.buckets + 1);
    memcpy(sweep->sorted.starts, job.next, (size_t)job.by.buckets * sizeof *job.next);
    sweep->sorted.starts[job.by.buckets] = count;
    sweep->span = (int64_t)1 << job.by.shift;
    ns_for(context, count, fill_spans, &job);
    return NS_OK;
}
