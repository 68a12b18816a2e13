#include "cpu/group/aggregate_sum.h"

#include <stdatomic.h>

#include "cpu/primitives/vector_floats.h"

/* A float sum keeps its count in a float too, so that one vector addition serves a 3-D point.
 *
 * Members are added in runs of NS_SUM_RUN, and a full run is carried into a further accumulator.
 * The count word holds the length of the present run, plus LINK times that accumulator's number. */
enum { LINK = 2 * NS_SUM_RUN };

typedef double pair __attribute__((vector_size(16), aligned(8), may_alias));
typedef double quad __attribute__((vector_size(32), aligned(8), may_alias));

NS_INLINE int64_t run_length(const ns_total *sums) { return (int64_t)sums->value & (LINK - 1); }

static ns_total *linked(const ns_aggregation *job, const ns_total *sums) {
    int64_t link = (int64_t)sums->value / LINK;
    return link ? job->carries + (link - 1) * (1 + job->src.columns) : NULL;
}

/* Moves a full run into the accumulator above, and so on up. */
__attribute__((noinline)) static void carry(ns_aggregation *job, ns_total *sums) {
    int64_t width = 1 + job->src.columns;
    while (run_length(sums) == NS_SUM_RUN) {
        sums->value -= NS_SUM_RUN;
        if (sums->value == 0) {
            int64_t fresh = atomic_fetch_add_explicit(&job->carries_used, 1, memory_order_relaxed);
            memset(job->carries + fresh * width, 0, (size_t)width * sizeof *sums);
            sums->value = (double)((fresh + 1) * LINK);
        }
        ns_total *above = linked(job, sums);
        for (int64_t c = 1; c < width; c++) {
            above[c].value += sums[c].value;
            sums[c].value = 0;
        }
        above->value++;
        sums = above;
    }
}

/* Leaves a large group's count and totals in `sums`. */
__attribute__((noinline)) static void collect_carries(const ns_aggregation *job, ns_total *sums) {
    int64_t members = run_length(sums), run = NS_SUM_RUN;
    for (ns_total *above = linked(job, sums); above;
         above = linked(job, above), run *= NS_SUM_RUN) {
        for (int64_t c = 1; c <= job->src.columns; c++)
            sums[c].value = above[c].value + sums[c].value;
        members += run_length(above) * run;
    }
    sums->value = (double)members;
}

/* ns_store_float_total for three float32 columns at once. Returns false on NaN, which it leaves to
 * that function.
 */
NS_INLINE bool store_three_floats(float *out, const ns_total *sums, ns_reduction reduction) {
    typedef float floats __attribute__((vector_size(16)));
    double divisor = reduction == NS_MEAN && sums->value > 0 ? sums->value : 1;
    floats row = __builtin_convertvector(*(const quad *)sums / divisor, floats);
    for (int c = 0; c < 3; c++) out[c] = row[1 + c];
    return !isnan(sums[1].value + sums[2].value + sums[3].value);
}

NS_INLINE void add_row(ns_total *sums, const void *src, ns_type type, int64_t columns,
                       int64_t row) {
    int64_t first = row * columns;
    if (columns == 3) {
        *(quad *)sums +=
            (quad){1, ns_read_float(src, type, first), ns_read_float(src, type, first + 1),
                   ns_read_float(src, type, first + 2)};
    } else {
        sums->value++;
        for (int64_t c = 0; c < columns; c++)
            sums[1 + c].value += ns_read_float(src, type, first + c);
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

NS_INLINE void add_value(ns_aggregation *job, ns_total *sums, double value) {
    pair both = *(pair *)sums + (pair){1, value};
    *(pair *)sums = both;
    if (__builtin_expect((int64_t)both[0] & NS_SUM_RUN, 0)) carry(job, sums);
}

/* For one column. The batch is converted first, which vectorises. Four groups are then loaded
 * before any store, as in ns_scatter. */
NS_INLINE void add_column(ns_aggregation *job, ns_total *span, const ns_members *members,
                          ns_type type) {
    const int64_t *groups = members->groups, *rows = members->rows;
    const int64_t count = members->count, begin = members->begin, bytes = ns_type_bytes(type);
    const char *src = job->src.data;
    double values[NS_SCATTER_BLOCK];
    if (rows[count - 1] - rows[0] == count - 1) {
        src += rows[0] * bytes;
        ns_read_ahead(src, count * bytes);
        for (int64_t j = 0; j < count; j++) values[j] = ns_read_float(src, type, j);
    } else {
        for (int64_t j = 0; j < count; j++) values[j] = ns_read_float(src, type, rows[j]);
    }
    int64_t j = 0;
    for (; j + 4 <= count; j += 4) {
        ns_total *sums[4];
        for (int k = 0; k < 4; k++) {
            __builtin_prefetch(span + (groups[j + k + NS_SCATTER_AHEAD] - begin) * 2, 1);
            sums[k] = span + (groups[j + k] - begin) * 2;
        }
        for (int k = 0; k < 4; k++) add_value(job, sums[k], values[j + k]);
    }
    for (; j < count; j++) add_value(job, span + (groups[j] - begin) * 2, values[j]);
}

/* The accumulators of `groups` groups have no carries left. */
NS_INLINE void store_sums(void *out, const ns_total *span, int64_t groups, ns_type type,
                          int64_t columns, ns_reduction reduction) {
    for (int64_t group = 0; group < groups; group++, span += 1 + columns) {
        if (type == NS_F32 && columns == 3 &&
            store_three_floats((float *)out + 3 * group, span, reduction))
            continue;
        double divisor = reduction == NS_MEAN && span->value > 1 ? span->value : 1;
        for (int64_t c = 0; c < columns; c++)
            ns_write_float(out, type, group * columns + c, span[1 + c].value / divisor);
    }
}

NS_INLINE void sum_floats(ns_aggregation *job, int64_t begin, int64_t end, int part, ns_type type,
                          int64_t columns) {
    const int64_t width = 1 + columns;
    const void *src = job->src.data;
    ns_total *span = ns_clear_span(job, end - begin, width, part);
    NS_FOR_BATCHES(members, &job->plan, begin, end, part) {
        if (members.share_a_group && columns <= 3) {
            add_to_one_group(job, span + (members.groups[0] - begin) * width, &members, type,
                             columns);
            continue;
        }
        if (columns == 1) {
            add_column(job, span, &members, type);
            continue;
        }
        NS_FOR_GROUPS(j, group, members) {
            __builtin_prefetch(span + (NS_GROUP_AHEAD(j) - begin) * width, 1);
            ns_total *sums = span + (group - begin) * width;
            ns_read_ahead((const char *)src + NS_ROW(j) * columns * ns_type_bytes(type), 1);
            add_row(sums, src, type, columns, NS_ROW(j));
            if ((int64_t)sums->value & NS_SUM_RUN) carry(job, sums);
        }
    }
    if (atomic_load_explicit(&job->carries_used, memory_order_relaxed)) {
        for (ns_total *sums = span; sums < span + (end - begin) * width; sums += width) {
            if (sums->value >= LINK) collect_carries(job, sums);
        }
    }
    char *out = (char *)job->out + begin * columns * ns_type_bytes(type);
    if (job->reduction == NS_MEAN) {
        store_sums(out, span, end - begin, type, columns, NS_MEAN);
    } else {
        store_sums(out, span, end - begin, type, columns, NS_SUM);
    }
}

static void note_overflow(ns_aggregation *job, int64_t cell) {
    int64_t first = atomic_load(&job->first_overflow);
    while (cell < first && !atomic_compare_exchange_weak(&job->first_overflow, &first, cell)) {
    }
}

/* An accumulator has the count, the low 64 bits of each total and, if needed, the high 64 bits. */
NS_INLINE int64_t integer_width(ns_type type, int64_t rows, int64_t columns) {
    return 1 + (ns_sum_may_overflow(type, rows) ? 2 * columns : columns);
}

NS_INLINE void sum_integers(ns_aggregation *job, int64_t begin, int64_t end, int part, ns_type type,
                            int64_t columns) {
    const bool is_wide = ns_sum_may_overflow(type, job->src.rows);
    const int64_t width = integer_width(type, job->src.rows, columns);
    const void *src = job->src.data;
    ns_total *span = ns_clear_span(job, end - begin, width, part);
    NS_FOR_BATCHES(members, &job->plan, begin, end, part) NS_FOR_GROUPS(j, group, members) {
        __builtin_prefetch(span + (NS_GROUP_AHEAD(j) - begin) * width, 1);
        int64_t i = NS_ROW(j);
        ns_total *sums = span + (group - begin) * width;
        sums->bits++;
        for (int64_t c = 0; c < columns; c++) {
            int64_t value = ns_load_integer(src, type, i * columns + c);
            uint64_t low = sums[1 + c].bits += (uint64_t)value;
            if (is_wide) {
                sums[1 + columns + c].bits += (uint64_t)((low < (uint64_t)value) - (value < 0));
            }
        }
    }
    for (int64_t group = begin; group < end; group++, span += width) {
        for (int64_t c = 0; c < columns; c++) {
            __int128 total = (int64_t)span[1 + c].bits;
            if (is_wide) {
                total = (__int128)((unsigned __int128)span[1 + columns + c].bits << 64 |
                                   span[1 + c].bits);
            }
            int64_t cell = group * columns + c;
            if (job->reduction == NS_SUM && !ns_fits_int64(total)) note_overflow(job, cell);
            ns_store_integer_total(job->out, type, cell, job->reduction, total,
                                   (int64_t)span->bits);
        }
    }
}

/* Passing the usual types and widths as constants lets the compiler specialise the loops. */
NS_TASK(sum_float_span, ns_aggregation) {
    int64_t columns = job->src.columns;
    if (columns == 1)
        NS_WITH_FLOAT_TYPE(type, job->src.type, sum_floats(job, begin, end, part, type, 1));
    else if (columns == 3)
        NS_WITH_FLOAT_TYPE(type, job->src.type, sum_floats(job, begin, end, part, type, 3));
    else
        NS_WITH_FLOAT_TYPE(type, job->src.type, sum_floats(job, begin, end, part, type, columns));
}

NS_TASK(sum_integer_span, ns_aggregation) {
    ns_type type = job->src.type;
    int64_t columns = job->src.columns;
    if (type == NS_U8 && columns == 1)
        sum_integers(job, begin, end, part, NS_U8, 1);
    else if (type == NS_U8 && columns == 3)
        sum_integers(job, begin, end, part, NS_U8, 3);
    else if (type == NS_U8)
        sum_integers(job, begin, end, part, NS_U8, columns);
    else if (type == NS_I64 && columns == 1)
        sum_integers(job, begin, end, part, NS_I64, 1);
    else if (type == NS_I64 && columns == 3)
        sum_integers(job, begin, end, part, NS_I64, 3);
    else if (type == NS_I64)
        sum_integers(job, begin, end, part, NS_I64, columns);
    else
        sum_integers(job, begin, end, part, type, columns);
}

ns_status ns_sum_groups(ns_context *context, ns_aggregation *job) {
    ns_matrix src = job->src;
    if (ns_is_float(src.type)) {
        NS_SCRATCH(context, job->carries, src.rows / (NS_SUM_RUN - 1) * (1 + src.columns));
        return ns_accumulate(context, job, 1 + src.columns, sum_float_span);
    }
    job->first_overflow = INT64_MAX;
    int64_t width = integer_width(src.type, src.rows, src.columns);
    NS_TRY(ns_accumulate(context, job, width, sum_integer_span));
    if (job->first_overflow == INT64_MAX) return NS_OK;
    return ns_fail_sum(context, job->first_overflow, src.columns);
}
