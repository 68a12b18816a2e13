/* Counting the labels of each group. */
#include "common/reduce.h"
#include "cpu/kernels.h"
#include "cpu/primitives/presort.h"
#include "cpu/primitives/thread_tables.h"

typedef struct {
    ns_sweep sweep;
    const void *labels;
    int64_t bins;
    ns_stray_labels strays;
    int64_t *counts;
    bool met_stray[NS_MAX_PARTS];
} histogram_job;

NS_TASK(count_labels, histogram_job) {
    const int64_t *labels = job->labels;
    int64_t bins = job->bins, *counts = ns_table_of(&job->sweep, part, job->counts);
    ns_stray_labels strays = job->strays;
    bool met_stray = false;
    memset(counts + begin * bins, 0, (size_t)((end - begin) * bins) * sizeof *counts);
    NS_FOR_BATCHES(members, &job->sweep, begin, end, part) NS_FOR_GROUPS(j, group, members) {
        __builtin_prefetch(&counts[NS_GROUP_AHEAD(j) * bins], 1);
        __builtin_prefetch(&counts[(NS_GROUP_AHEAD(j) + 1) * bins - 1], 1);
        ns_read_ahead(labels + NS_ROW(j), 1);
        int64_t bin = ns_bin_of(labels[NS_ROW(j)], bins, strays);
        if (bin >= 0) {
            counts[group * bins + bin]++;
        } else {
            met_stray = true;
        }
    }
    job->met_stray[part] |= met_stray;
}

ns_status ns_cpu_histogram(ns_context *context, ns_ints labels, ns_ints index, int64_t groups,
                           int64_t bins, ns_stray_labels strays, ns_result *counts) {
    histogram_job job = {.labels = labels.data, .bins = bins, .strays = strays};
    NS_TRY(ns_plan_sweep(context, index, groups, &job.sweep));
    NS_RESULT(context, job.counts, counts, job.sweep.groups);
    ns_presort plan = {.bytes_per_group = 8 * bins, .rows = &job.labels, .row_bytes = 8};
    NS_TRY(ns_presort_sweep(context, &job.sweep, plan));
    NS_TRY(ns_slice_sweep(context, &job.sweep, plan.bytes_per_group));
    ns_run_sweep(context, &job.sweep, count_labels, &job);
    ns_add_tables(context, &job.sweep, job.sweep.groups * bins, job.counts);
    for (int part = 0; part < NS_MAX_PARTS && strays == NS_STRAY_FAILS; part++) {
        if (!job.met_stray[part]) continue;
        int64_t i = 0;
        while (ns_within(labels.data[i], bins)) i++;
        return ns_fail_label(context, i, labels.data[i], bins);
    }
    return NS_OK;
}
