/* Counting the labels of each group. */
#include "common/reduce.h"
#include "cpu/kernels.h"
#include "cpu/primitives/presort.h"
#include "cpu/primitives/thread_tables.h"

typedef struct {
    ns_scatter_plan plan;
    const void *labels;
    int64_t bins;
    ns_stray_labels strays;
    int64_t *counts;
    bool met_stray[NS_MAX_PARTS];
} histogram_job;

/* Finds each member's cell of the result. Returns false, with unusable cells, if a label is outside
 * the bins. */
NS_INLINE bool find_cells(const ns_members *members, const int64_t *labels, int64_t bins,
                          int64_t *restrict cells) {
    const int64_t *groups = members->groups, *rows = members->rows, count = members->count;
    if (rows[count - 1] - rows[0] == count - 1) {
        ns_read_ahead(labels + rows[0], count * 8);
        memcpy(cells, labels + rows[0], (size_t)count * sizeof *cells);
    } else {
        for (int64_t j = 0; j < count; j++) cells[j] = labels[rows[j]];
    }
    uint64_t signs = 0;
    for (int64_t j = 0; j < count; j++) {
        uint64_t label = (uint64_t)cells[j];
        signs |= label | ((uint64_t)bins - 1 - label);
        cells[j] = (int64_t)((uint64_t)(groups[j] * bins) + label);
    }
    return signs >> 63 == 0;
}

/* Four cells are loaded before any store, as in ns_scatter. */
NS_INLINE void count_cells(int64_t *counts, const int64_t *cells, int64_t count) {
    int64_t j = 0;
    for (; j + 4 <= count; j += 4) {
        int64_t a = cells[j], b = cells[j + 1], c = cells[j + 2], d = cells[j + 3];
        counts[a]++;
        counts[b]++;
        counts[c]++;
        counts[d]++;
    }
    for (; j < count; j++) counts[cells[j]]++;
}

NS_TASK(count_labels, histogram_job) {
    const int64_t *labels = job->labels;
    int64_t bins = job->bins, *counts = ns_table_of(&job->plan, part, job->counts);
    int64_t cells[NS_SCATTER_BLOCK], cleared = begin;
    NS_FOR_BATCHES(members, &job->plan, begin, end, part) {
        /* Rows are cleared only when they are reached, so nearly sorted input counts into cached
         * lines. */
        if (cleared < end) {
            int64_t reached = ns_bounds_of_block(members.groups, members.count).high + 1;
            if (reached > cleared)
                memset(counts + cleared * bins, 0,
                       (size_t)((reached - cleared) * bins) * sizeof *counts);
            cleared = ns_max(cleared, reached);
        }
        if (find_cells(&members, labels, bins, cells)) {
            count_cells(counts, cells, members.count);
            continue;
        }
        NS_FOR_GROUPS(j, group, members) {
            int64_t bin = ns_bin_of(labels[NS_ROW(j)], bins, job->strays);
            if (bin >= 0) {
                counts[group * bins + bin]++;
            } else {
                job->met_stray[part] = true;
            }
        }
    }
    memset(counts + cleared * bins, 0, (size_t)((end - cleared) * bins) * sizeof *counts);
}

ns_status ns_cpu_histogram(ns_context *context, ns_ints labels, ns_ints index, int64_t groups,
                           int64_t bins, ns_stray_labels strays, ns_result *counts) {
    histogram_job job = {.labels = labels.data, .bins = bins, .strays = strays};
    NS_TRY(ns_plan_scatter(context, index, groups, &job.plan));
    NS_RESULT(context, job.counts, counts, job.plan.groups);
    ns_presort needs = {.bytes_per_group = 8 * bins, .rows = &job.labels, .row_bytes = 8};
    NS_TRY(ns_presort_input(context, &job.plan, needs));
    NS_TRY(ns_slice_input(context, &job.plan, needs.bytes_per_group));
    ns_run_scatter(context, &job.plan, count_labels, &job);
    ns_add_tables(context, &job.plan, job.plan.groups * bins, job.counts);
    for (int part = 0; part < NS_MAX_PARTS && strays == NS_STRAY_FAILS; part++) {
        if (!job.met_stray[part]) continue;
        int64_t i = 0;
        while (ns_within(labels.data[i], bins)) i++;
        return ns_fail_label(context, i, labels.data[i], bins);
    }
    return NS_OK;
}
