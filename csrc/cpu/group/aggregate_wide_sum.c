/* The members of each group are listed, so that a thread sums one group at a time in its cache. */
#include "cpu/group/aggregate_wide_sum.h"

#include "cpu/group/half_rows.h"
#include "cpu/primitives/group_members.h"
#include "cpu/primitives/vector_floats.h"

enum { ROWS_AHEAD = 12, MOST_BYTES_AHEAD = 512 };

typedef struct {
    ns_matrix src;
    bool is_mean;
    void *out;
    int64_t *pointers, *order;
    /* Each thread's sums are [levels][columns]: of the present run, of the runs before it, and so
     * on. */
    double *sums;
    int64_t sums_per_thread;
} wide_job;

NS_INLINE int64_t count_levels(int64_t members) {
    int64_t levels = 1;
    for (; members > NS_SUM_RUN; levels++) members = ns_ceil_div(members, NS_SUM_RUN);
    return levels;
}

/* Prefetches a row that is listed a while after `place`. */
NS_INLINE void fetch_ahead(const wide_job *job, ns_type type, int64_t place) {
    int64_t bytes = job->src.columns * ns_type_bytes(type);
    int64_t row = job->order[ns_min(place + ROWS_AHEAD, job->src.rows - 1)];
    for (int64_t i = 0; i < ns_min(bytes, MOST_BYTES_AHEAD); i += NS_CACHE_LINE)
        __builtin_prefetch((const char *)job->src.data + row * bytes + i);
}

NS_INLINE void add_member(const wide_job *job, ns_type type, int64_t place, bool starts_run,
                          double *restrict sums) {
    int64_t columns = job->src.columns, first = job->order[place] * columns;
    fetch_ahead(job, type, place);
    for (int64_t c = 0; c < columns; c++)
        sums[c] = (starts_run ? 0 : sums[c]) + ns_read_float(job->src.data, type, first + c);
}

/* Sums the members that are listed in [first, stop), which is not empty. */
NS_INLINE void sum_run(const wide_job *job, ns_type type, int64_t first, int64_t stop, double *sums,
                       __attribute__((unused)) bool with_avx2) {
#ifdef __x86_64__
    if (with_avx2 && ns_type_bytes(type) == 2) {
        for (int64_t place = first; place < stop; place++) fetch_ahead(job, type, place);
        ns_sum_half_rows(&job->src, job->order + first, stop - first, sums);
        return;
    }
#endif
    add_member(job, type, first, true, sums);
    for (int64_t place = first + 1; place < stop; place++)
        add_member(job, type, place, false, sums);
}

NS_INLINE void store_row(void *out, ns_type type, const double *sums, int64_t columns,
                         __attribute__((unused)) bool with_avx2) {
#ifdef __x86_64__
    if (with_avx2 && ns_type_bytes(type) == 2) {
        ns_store_half_row(out, type, sums, columns);
        return;
    }
#endif
    for (int64_t c = 0; c < columns; c++) ns_write_float(out, type, c, sums[c]);
}

/* After `done` members: moves each level that is full into the one above. */
static void carry_runs(double *sums, int64_t columns, int64_t done) {
    for (; done % NS_SUM_RUN == 0; done /= NS_SUM_RUN, sums += columns) {
        for (int64_t c = 0; c < columns; c++) sums[columns + c] += sums[c];
        memset(sums, 0, (size_t)columns * sizeof *sums);
    }
}

/* For a group that is not empty. Leaves its totals in the first level. */
NS_INLINE void sum_group(const wide_job *job, ns_type type, int64_t first, int64_t members,
                         double *sums, bool with_avx2) {
    int64_t columns = job->src.columns, levels = count_levels(members);
    if (levels > 1) memset(sums, 0, (size_t)(levels * columns) * sizeof *sums);
    for (int64_t done = 0; done < members; done += NS_SUM_RUN) {
        if (done) carry_runs(sums, columns, done);
        sum_run(job, type, first + done, first + ns_min(done + NS_SUM_RUN, members), sums,
                with_avx2);
    }
    for (int64_t level = 1; level < levels; level++) {
        for (int64_t c = 0; c < columns; c++) sums[c] += sums[level * columns + c];
    }
}

NS_INLINE void reduce_groups(wide_job job, ns_type type, int64_t begin, int64_t end, int part,
                             bool with_avx2) {
    int64_t columns = job.src.columns, bytes = columns * ns_type_bytes(type);
    double *sums = job.sums + part * job.sums_per_thread;
    for (int64_t group = begin; group < end; group++) {
        int64_t first = job.pointers[group], members = job.pointers[group + 1] - first;
        char *out = (char *)job.out + group * bytes;
        if (members == 0) {
            memset(out, 0, (size_t)bytes);
            continue;
        }
        sum_group(&job, type, first, members, sums, with_avx2);
        if (job.is_mean && members > 1) {
            for (int64_t c = 0; c < columns; c++) sums[c] /= (double)members;
        }
        store_row(out, type, sums, columns, with_avx2);
    }
}

NS_TASK(sum_listed_groups, wide_job) {
    NS_WITH_FLOAT_TYPE(type, job->src.type, reduce_groups(*job, type, begin, end, part, with_avx2));
}

ns_status ns_sum_wide_rows(ns_context *context, ns_aggregation *job) {
    ns_matrix src = job->src;
    wide_job wide = {.src = src, .is_mean = job->reduction == NS_MEAN, .out = job->out};
    int64_t work = src.rows * src.columns;
    /* The padding keeps the threads' sums in different cache lines. */
    wide.sums_per_thread = count_levels(src.rows) * src.columns + NS_CACHE_LINE;
    NS_SCRATCH(context, wide.sums, ns_threads(context, work) * wide.sums_per_thread);
    NS_SCRATCH(context, wide.pointers, job->plan.groups + 1);
    NS_SCRATCH(context, wide.order, src.rows);
    NS_TRY(ns_list_groups(context, &job->plan, wide.pointers, wide.order, NULL, NULL));
    ns_share_groups(context, work, job->plan.groups, sum_listed_groups, &wide);
    return NS_OK;
}
