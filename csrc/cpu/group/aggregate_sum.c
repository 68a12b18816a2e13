/* Sums and means of groups. */
#include <stdatomic.h>

#include "cpu/group/aggregate.h"

/* In a float sum the tally is a float too, so that one vector addition serves a 3-D point. It is
 * the count of the present run, plus LINK times the number of the accumulator that takes full runs.
 */
enum { LINK = 2 * NS_SUM_RUN };

typedef double quad __attribute__((vector_size(32), aligned(8), may_alias));

NS_INLINE int64_t run_length(const ns_total *sums) { return (int64_t)sums->real & (LINK - 1); }

static ns_total *linked(const ns_aggregation *job, const ns_total *sums) {
    int64_t link = (int64_t)sums->real / LINK;
    return link ? job->carries + (link - 1) * (1 + job->src.columns) : NULL;
}

/* Moves a full run into the accumulator above, and so on up. */
__attribute__((noinline)) static void carry(ns_aggregation *job, ns_total *sums) {
    int64_t width = 1 + job->src.columns;
    while (run_length(sums) == NS_SUM_RUN) {
        sums->real -= NS_SUM_RUN;
        if (sums->real == 0) {
            int64_t fresh = atomic_fetch_add_explicit(&job->carries_used, 1, memory_order_relaxed);
            memset(job->carries + fresh * width, 0, (size_t)width * sizeof *sums);
            sums->real = (double)((fresh + 1) * LINK);
        }
        ns_total *above = linked(job, sums);
        for (int64_t c = 1; c < width; c++) {
            above[c].real += sums[c].real;
            sums[c].real = 0;
        }
        above->real++;
        sums = above;
    }
}

/* Leaves a large group's count and totals in `sums`. */
__attribute__((noinline)) static void collect_carries(const ns_aggregation *job, ns_total *sums) {
    int64_t members = run_length(sums), run = NS_SUM_RUN;
    for (ns_total *above = linked(job, sums); above;
         above = linked(job, above), run *= NS_SUM_RUN) {
        for (int64_t c = 1; c <= job->src.columns; c++) sums[c].real = above[c].real + sums[c].real;
        members += run_length(above) * run;
    }
    sums->real = (double)members;
}

/* ns_store_real_total for three float32 columns at once. Gives false, for that to handle, on NaN.
 */
NS_INLINE bool store_three_singles(float *out, const ns_total *sums, ns_reduction reduction) {
    typedef float singles __attribute__((vector_size(16)));
    double divisor = reduction == NS_MEAN && sums->real > 0 ? sums->real : 1;
    singles row = __builtin_convertvector(*(const quad *)sums / divisor, singles);
    for (int c = 0; c < 3; c++) out[c] = row[1 + c];
    return !isnan(sums[1].real + sums[2].real + sums[3].real);
}

NS_INLINE void add_row(ns_total *sums, const void *src, ns_type type, int64_t columns,
                       int64_t row) {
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
NS_INLINE void add_to_one_group(ns_aggregation *job, ns_total *sums, const ns_members *members,
                                ns_type type, int64_t columns) {
    for (int64_t j = 0; j < members->count;) {
        ns_total own[4];
        memcpy(own, sums, (size_t)(1 + columns) * sizeof *own);
        int64_t stop = ns_min(j + NS_SUM_RUN - run_length(sums), members->count);
        for (; j < stop; j++) add_row(own, job->src.data, type, columns, members->rows[j]);
        memcpy(sums, own, (size_t)(1 + columns) * sizeof *own);
        carry(job, sums);
    }
}

NS_INLINE void sum_reals(ns_aggregation *job, int64_t begin, int64_t end, int part, ns_type type,
                         int64_t columns) {
    const int64_t width = 1 + columns;
    const void *src = job->src.data;
    ns_total *span = ns_clear_span(job, end - begin, width, part);
    NS_FOR_BATCHES(members, &job->sweep, begin, end, part) {
        if (members.share_a_group && columns <= 3) {
            add_to_one_group(job, span + (members.groups[0] - begin) * width, &members, type,
                             columns);
            continue;
        }
        NS_FOR_GROUPS(j, group, members) {
            __builtin_prefetch(span + (NS_GROUP_AHEAD(j) - begin) * width, 1);
            ns_total *sums = span + (group - begin) * width;
            ns_read_ahead((const char *)src + NS_ROW(j) * columns * ns_type_bytes(type), 1);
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

NS_INLINE void sum_wholes(ns_aggregation *job, int64_t begin, int64_t end, int part, ns_type type,
                          int64_t columns) {
    const int64_t width = ns_width_of(type, columns);
    const void *src = job->src.data;
    ns_total *span = ns_clear_span(job, end - begin, width, part);
    NS_FOR_BATCHES(members, &job->sweep, begin, end, part) NS_FOR_GROUPS(j, group, members) {
        __builtin_prefetch(span + (NS_GROUP_AHEAD(j) - begin) * width, 1);
        int64_t i = NS_ROW(j);
        ns_total *sums = span + (group - begin) * width;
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

NS_TASK(sum_real_span, ns_aggregation) {
    NS_SPECIALISE(sum_reals, NS_F32)
    NS_SPECIALISE(sum_reals, NS_F64)
    sum_reals(job, begin, end, part, job->src.type, job->src.columns);
}

NS_TASK(sum_whole_span, ns_aggregation) {
    NS_SPECIALISE(sum_wholes, NS_U8)
    NS_SPECIALISE(sum_wholes, NS_I64)
    sum_wholes(job, begin, end, part, job->src.type, job->src.columns);
}

ns_task ns_sum_task(ns_type type) { return ns_is_real(type) ? sum_real_span : sum_whole_span; }
