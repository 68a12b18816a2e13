/* One row for each group. A span of groups is accumulated in scratch, then stored while in cache.
 */
#include <stdatomic.h>

#include "common/reduce.h"
#include "cpu/gather.h"
#include "cpu/kernels.h"
#include "cpu/presort.h"
#include "cpu/tally.h"

/* A group's accumulator is a tally of its members, then a word for each column, or two for int64.
 */
typedef union {
    double real;
    uint64_t bits;
} word;

/* In a float sum the tally is a float too, so that one vector addition serves a 3-D point. It is
 * the count of the present run, plus LINK times the number of the accumulator that takes full runs.
 */
enum { LINK = 2 * NS_SUM_RUN };

typedef double quad __attribute__((vector_size(32), aligned(8), may_alias));

typedef struct {
    ns_sweep sweep;
    ns_matrix src;
    ns_reduction reduction;
    void *out;
    word *spans; /* [parts][span][width] */
    word *carries;
    _Atomic int64_t carries_used;
} aggregate_job;

NS_INLINE int64_t width_of(ns_type type, int64_t columns) {
    return 1 + (type == NS_I64 ? 2 * columns : columns);
}

NS_INLINE word *clear_span(const aggregate_job *job, int64_t groups, int64_t width, int part) {
    word *span = job->spans + part * job->sweep.span * width;
    memset(span, 0, (size_t)(groups * width) * sizeof *span);
    return span;
}

NS_INLINE int64_t run_length(const word *sums) { return (int64_t)sums->real & (LINK - 1); }

static word *linked(const aggregate_job *job, const word *sums) {
    int64_t link = (int64_t)sums->real / LINK;
    return link ? job->carries + (link - 1) * (1 + job->src.columns) : NULL;
}

/* Moves a full run into the accumulator above, and so on up. */
__attribute__((noinline)) static void carry(aggregate_job *job, word *sums) {
    int64_t width = 1 + job->src.columns;
    while (run_length(sums) == NS_SUM_RUN) {
        sums->real -= NS_SUM_RUN;
        if (sums->real == 0) {
            int64_t fresh = atomic_fetch_add_explicit(&job->carries_used, 1, memory_order_relaxed);
            memset(job->carries + fresh * width, 0, (size_t)width * sizeof *sums);
            sums->real = (double)((fresh + 1) * LINK);
        }
        word *above = linked(job, sums);
        for (int64_t c = 1; c < width; c++) {
            above[c].real += sums[c].real;
            sums[c].real = 0;
        }
        above->real++;
        sums = above;
    }
}

/* Leaves a large group's count and totals in `sums`. */
__attribute__((noinline)) static void collect_carries(const aggregate_job *job, word *sums) {
    int64_t members = run_length(sums), run = NS_SUM_RUN;
    for (word *above = linked(job, sums); above; above = linked(job, above), run *= NS_SUM_RUN) {
        for (int64_t c = 1; c <= job->src.columns; c++) sums[c].real = above[c].real + sums[c].real;
        members += run_length(above) * run;
    }
    sums->real = (double)members;
}

/* ns_store_real_total for three float32 columns at once. Gives false, for that to handle, on NaN.
 */
NS_INLINE bool store_three_singles(float *out, const word *sums, ns_reduction reduction) {
    typedef float singles __attribute__((vector_size(16)));
    double divisor = reduction == NS_MEAN && sums->real > 0 ? sums->real : 1;
    singles row = __builtin_convertvector(*(const quad *)sums / divisor, singles);
    for (int c = 0; c < 3; c++) out[c] = row[1 + c];
    return !isnan(sums[1].real + sums[2].real + sums[3].real);
}

NS_INLINE void add_row(word *sums, const void *src, ns_type type, int64_t columns, int64_t row) {
    int64_t first = row * columns;
    if (columns == 3) {
        *(quad *)sums +=
            (quad){1, ns_load_real(src, type, first), ns_load_real(src, type, first + 1),
                   ns_load_real(src, type, first + 2)};
    } else {
        sums->real++;
        for (int64_t c = 0; c < columns; c++)
            sums[1 + c].real += ns_load_real(src, type, first + c);
    }
}

/* For up to three columns. Between carries the sums stay in registers. */
NS_INLINE void add_to_one_group(aggregate_job *job, word *sums, const ns_members *members,
                                ns_type type, int64_t columns) {
    for (int64_t j = 0; j < members->count;) {
        word own[4];
        memcpy(own, sums, (size_t)(1 + columns) * sizeof *own);
        int64_t stop = ns_min(j + NS_SUM_RUN - run_length(sums), members->count);
        for (; j < stop; j++) add_row(own, job->src.data, type, columns, members->rows[j]);
        memcpy(sums, own, (size_t)(1 + columns) * sizeof *own);
        carry(job, sums);
    }
}

NS_INLINE void sum_reals(aggregate_job *job, int64_t begin, int64_t end, int part, ns_type type,
                         int64_t columns) {
    const int64_t width = 1 + columns;
    const void *src = job->src.data;
    word *span = clear_span(job, end - begin, width, part);
    NS_FOR_BATCHES(members, &job->sweep, begin, end) {
        if (members.share_a_group && columns <= 3) {
            add_to_one_group(job, span + (members.groups[0] - begin) * width, &members, type,
                             columns);
            continue;
        }
        NS_FOR_GROUPS(j, group, members) {
            __builtin_prefetch(span + (NS_GROUP_AHEAD(j) - begin) * width, 1);
            word *sums = span + (group - begin) * width;
            add_row(sums, src, type, columns, NS_ROW(j));
            if ((int64_t)sums->real & NS_SUM_RUN) carry(job, sums);
        }
    }
    void *out = job->out;
    ns_reduction reduction = job->reduction;
    for (int64_t group = begin; group < end; group++, span += width) {
        if (span->real >= LINK) collect_carries(job, span);
        if (type == NS_F32 && columns == 3 &&
            store_three_singles((float *)out + 3 * group, span, reduction))
            continue;
        for (int64_t c = 0; c < columns; c++) {
            ns_store_real_total(out, type, group * columns + c, reduction, span[1 + c].real,
                                (int64_t)span->real);
        }
    }
}

NS_INLINE void sum_wholes(aggregate_job *job, int64_t begin, int64_t end, int part, ns_type type,
                          int64_t columns) {
    const int64_t width = width_of(type, columns);
    const void *src = job->src.data;
    word *span = clear_span(job, end - begin, width, part);
    NS_FOR_BATCHES(members, &job->sweep, begin, end) NS_FOR_GROUPS(j, group, members) {
        __builtin_prefetch(span + (NS_GROUP_AHEAD(j) - begin) * width, 1);
        int64_t i = NS_ROW(j);
        word *sums = span + (group - begin) * width;
        sums->bits++;
        for (int64_t c = 0; c < columns; c++) {
            int64_t value = ns_load_whole(src, type, i * columns + c);
            uint64_t low = sums[1 + c].bits += (uint64_t)value;
            if (type == NS_I64) {
                sums[1 + columns + c].bits += (uint64_t)((low < (uint64_t)value) - (value < 0));
            }
        }
    }
    for (int64_t group = begin; group < end; group++, span += width) {
        for (int64_t c = 0; c < columns; c++) {
            __int128 total = (int64_t)span[1 + c].bits;
            if (type == NS_I64) {
                total = (__int128)((unsigned __int128)span[1 + columns + c].bits << 64 |
                                   span[1 + c].bits);
            }
            ns_store_whole_total(job->out, type, group * columns + c, job->reduction, total,
                                 (int64_t)span->bits);
        }
    }
}

NS_INLINE void find_extremes(aggregate_job *job, int64_t begin, int64_t end, int part, ns_type type,
                             int64_t columns) {
    const int64_t width = 1 + columns;
    const void *src = job->src.data;
    ns_reduction reduction = job->reduction;
    word *span = clear_span(job, end - begin, width, part);
    NS_FOR_BATCHES(members, &job->sweep, begin, end) NS_FOR_GROUPS(j, group, members) {
        __builtin_prefetch(span + (NS_GROUP_AHEAD(j) - begin) * width, 1);
        int64_t i = NS_ROW(j);
        word *best = span + (group - begin) * width;
        best->bits = 1;
        for (int64_t c = 0; c < columns; c++) {
            uint64_t key = ns_extreme_key(src, type, i * columns + c, reduction);
            best[1 + c].bits = key > best[1 + c].bits ? key : best[1 + c].bits;
        }
    }
    for (int64_t group = begin; group < end; group++, span += width) {
        for (int64_t c = 0; c < columns; c++) {
            ns_store_extreme(job->out, type, group * columns + c, reduction, span[1 + c].bits,
                             (int64_t)span->bits);
        }
    }
}

/* ns_extreme_key and ns_store_extreme for float32, in half the bits. No member's key is 0. */
NS_INLINE uint32_t single_key(uint32_t bits, uint32_t flip) {
    uint32_t key = bits ^ ((uint32_t)((int32_t)bits >> 31) | 0x80000000) ^ flip;
    return key | -(uint32_t)((int32_t)(bits & 0x7fffffff) > 0x7f800000);
}

NS_INLINE uint32_t single_of_key(uint32_t key, uint32_t flip) {
    uint32_t bits = key ^ flip;
    bits ^= (uint32_t)((int32_t)~bits >> 31) | 0x80000000;
    return key == UINT32_MAX ? 0x7fc00000 : key == 0 ? 0 : bits;
}

/* The keys are kept in the result itself. A batch's keys are made first, which vectorises. */
NS_INLINE void find_single_extremes(aggregate_job *job, int64_t begin, int64_t end,
                                    int64_t columns) {
    const uint32_t *src = job->src.data, flip = job->reduction == NS_MIN ? UINT32_MAX : 0;
    uint32_t *out = job->out, keys[3 * NS_SWEEP_BLOCK];
    memset(out + begin * columns, 0, (size_t)((end - begin) * columns) * sizeof *out);
    NS_FOR_BATCHES(members, &job->sweep, begin, end) {
        if (columns <= 3) {
            for (int64_t j = 0; j < members.count; j++) {
                memcpy(keys + j * columns, src + members.rows[j] * columns, (size_t)columns * 4);
            }
            for (int64_t i = 0; i < members.count * columns; i++)
                keys[i] = single_key(keys[i], flip);
        }
        NS_FOR_GROUPS(j, group, members) {
            __builtin_prefetch(out + NS_GROUP_AHEAD(j) * columns, 1);
            uint32_t *best = out + group * columns;
            for (int64_t c = 0; c < columns; c++) {
                uint32_t key = columns <= 3 ? keys[j * columns + c]
                                            : single_key(src[NS_ROW(j) * columns + c], flip);
                best[c] = key > best[c] ? key : best[c];
            }
        }
    }
    for (int64_t i = begin * columns; i < end * columns; i++) out[i] = single_of_key(out[i], flip);
}

NS_TASK(single_extreme_span, aggregate_job) {
    if (job->src.columns == 1) {
        find_single_extremes(job, begin, end, 1);
    } else if (job->src.columns == 3) {
        find_single_extremes(job, begin, end, 3);
    } else {
        find_single_extremes(job, begin, end, job->src.columns);
    }
}

/* Constants let the compiler unroll the columns and drop the choice of type, for the usual cases.
 */
#define SPECIALISE(reduce, usual_type)                                                             \
    if (job->src.type == (usual_type)) {                                                           \
        if (job->src.columns == 1) {                                                               \
            reduce(job, begin, end, part, usual_type, 1);                                          \
        } else if (job->src.columns == 3) {                                                        \
            reduce(job, begin, end, part, usual_type, 3);                                          \
        } else {                                                                                   \
            reduce(job, begin, end, part, usual_type, job->src.columns);                           \
        }                                                                                          \
        return;                                                                                    \
    }

NS_TASK(sum_real_span, aggregate_job) {
    SPECIALISE(sum_reals, NS_F32)
    SPECIALISE(sum_reals, NS_F64)
    sum_reals(job, begin, end, part, job->src.type, job->src.columns);
}

NS_TASK(sum_whole_span, aggregate_job) {
    SPECIALISE(sum_wholes, NS_U8)
    SPECIALISE(sum_wholes, NS_I64)
    sum_wholes(job, begin, end, part, job->src.type, job->src.columns);
}

NS_TASK(extreme_span, aggregate_job) {
    find_extremes(job, begin, end, part, job->src.type, job->src.columns);
}

NS_TASK(pick_span, aggregate_job) {
    int64_t groups = end - begin, bytes = job->src.columns;
    /* The row of each group, which is 0 where it has none, then whether it has one. */
    int64_t *picks = (int64_t *)clear_span(job, groups, 2, part);
    uint8_t *found = (uint8_t *)(picks + groups);
    bool first = job->reduction == NS_FIRST;
    NS_FOR_BATCHES(members, &job->sweep, begin, end) NS_FOR_GROUPS(j, group, members) {
        int64_t at = group - begin;
        picks[at] = first && found[at] ? picks[at] : NS_ROW(j);
        found[at] = 1;
    }
    char *out = (char *)job->out + begin * bytes;
    if (job->src.rows > 0) ns_copy_rows(out, job->src.data, bytes, bytes, picks, groups);
    for (int64_t group = 0; group < groups; group++) {
        if (!found[group]) memset(out + group * bytes, 0, (size_t)bytes);
    }
}

ns_status ns_cpu_aggregate(ns_context *context, ns_matrix src, ns_ints index, int64_t groups,
                           ns_reduction reduction, ns_result *out) {
    aggregate_job job = {.src = src, .reduction = reduction};
    NS_TRY(ns_plan_sweep(context, index, groups, &job.sweep));
    NS_RESULT(context, job.out, out, job.sweep.groups);
    if (src.columns == 0) return NS_OK;
    if (reduction == NS_VOTE) return ns_vote(context, &job.sweep, src, job.out);

    ns_task task = sum_whole_span;
    int64_t width = width_of(src.type, src.columns);
    if (reduction == NS_FIRST || reduction == NS_LAST) {
        task = pick_span;
        width = 2;
    } else if (reduction == NS_MIN || reduction == NS_MAX) {
        task = src.type == NS_F32 ? single_extreme_span : extreme_span;
    } else if (ns_is_real(src.type)) {
        task = sum_real_span;
        NS_SCRATCH(context, job.carries, src.rows / (NS_SUM_RUN - 1) * width);
    }
    ns_presort plan = {.bytes_per_group = width * (int64_t)sizeof(word),
                       .row_bytes = src.columns * ns_type_bytes(src.type)};
    plan.needs_positions = plan.row_bytes > NS_WIDEST_CARRIED_ROW;
    plan.rows = plan.needs_positions ? NULL : &job.src.data;
    NS_TRY(ns_presort_sweep(context, &job.sweep, plan));
    ns_narrow_sweep(&job.sweep, plan.bytes_per_group);
    NS_SCRATCH(context, job.spans, job.sweep.parts * job.sweep.span * width);
    ns_run_sweep(context, &job.sweep, task, &job);
    return NS_OK;
}

typedef struct {
    ns_matrix src, fallback;
    void *out;
} unit_job;

NS_TASK(scale_rows, unit_job) {
    for (int64_t row = begin; row < end; row++) {
        ns_store_unit_row(job->out, job->src, job->fallback.data, row);
    }
}

ns_status ns_cpu_unit_rows(ns_context *context, ns_matrix src, ns_matrix fallback, ns_result *out) {
    unit_job job = {.src = src, .fallback = fallback};
    NS_RESULT(context, job.out, out, src.rows);
    ns_for(context, src.rows, scale_rows, &job);
    return NS_OK;
}
