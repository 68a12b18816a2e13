#include "cpu/primitives/scan.h"

NS_TASK(clear_bytes, char) { memset(job + begin, 0, (size_t)(end - begin)); }

void ns_clear(ns_context *context, void *data, int64_t bytes) {
    ns_split(context, ns_parts(context, bytes / NS_CACHE_LINE), bytes, clear_bytes, data);
}

typedef struct {
    const int64_t *values;
    ns_bounds found[NS_MAX_PARTS];
} bounds_job;

NS_TASK(find_bounds, bounds_job) {
    job->found[part] = ns_bounds_of_block(job->values + begin, end - begin);
}

ns_bounds ns_bounds_of(ns_context *context, const int64_t *values, int64_t count) {
    bounds_job job = {.values = values};
    int parts = ns_parts(context, count);
    ns_split(context, parts, count, find_bounds, &job);
    ns_bounds bounds = ns_no_bounds();
    for (int part = 0; part < parts; part++) bounds = ns_join(bounds, job.found[part]);
    return bounds;
}

ns_status ns_check_bounds(ns_context *context, ns_ints values, ns_bounds bounds, int64_t limit) {
    int64_t largest = limit == NS_INFER ? INT64_MAX : limit - 1;
    if (bounds.low >= 0 && bounds.high <= largest) return NS_OK;
    int64_t i = 0;
    while (values.data[i] >= 0 && values.data[i] <= largest) i++;
    return ns_fail_index(context, values.name, i, values.data[i], limit);
}

ns_status ns_check_indices(ns_context *context, ns_ints values, int64_t limit, ns_bounds *bounds) {
    ns_bounds found = ns_bounds_of(context, values.data, values.count);
    if (bounds) *bounds = found;
    return ns_check_bounds(context, values, found, limit);
}

typedef struct {
    int64_t *values;
    int64_t before[NS_MAX_PARTS];
} sum_job;

static int64_t run_on_from(int64_t sum, int64_t *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int64_t value = values[i];
        values[i] = sum;
        sum += value;
    }
    return sum;
}

NS_TASK(sum_part, sum_job) {
    int64_t sum = 0;
    for (int64_t i = begin; i < end; i++) sum += job->values[i];
    job->before[part] = sum;
}

NS_TASK(scan_part, sum_job) { run_on_from(job->before[part], job->values + begin, end - begin); }

int64_t ns_prefix_sum_serial(int64_t *values, int64_t count) {
    return run_on_from(0, values, count);
}

int64_t ns_prefix_sum(ns_context *context, int64_t *values, int64_t count) {
    int parts = ns_parts(context, count / 4);
    if (parts == 1) return ns_prefix_sum_serial(values, count);
    sum_job job = {.values = values};
    ns_split(context, parts, count, sum_part, &job);
    int64_t total = ns_prefix_sum_serial(job.before, parts);
    ns_split(context, parts, count, scan_part, &job);
    return total;
}
