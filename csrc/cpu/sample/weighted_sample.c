/* Samples by weight, and the weights of a level's nodes. */
#include "common/reduce.h"
#include "common/sample.h"
#include "cpu/kernels.h"
#include "cpu/primitives/radix_select.h"
#include "cpu/primitives/scan.h"

enum { BLOCK = 256 };

typedef struct {
    ns_matrix weights;
    uint64_t stream;
    uint64_t *arrivals;
    int64_t positive[NS_MAX_PARTS];
    /* The range of the arrival times of elements with a positive weight, as signed keys. */
    ns_bounds times[NS_MAX_PARTS];
    bool invalid[NS_MAX_PARTS];
} race_job;

/* Draws each element's arrival time, -log(u) / weight. Each step has its own loop, so that the
 * logarithms vectorise. */
NS_TASK(run_race, race_job) {
    ns_matrix given = job->weights;
    ns_bounds times = ns_no_bounds();
    int64_t positive = 0, invalid = 0;
    for (int64_t first = begin; first < end; first += BLOCK) {
        int64_t count = ns_min(BLOCK, end - first);
        uint64_t stream = job->stream, *arrivals = job->arrivals + first;
        double weights[BLOCK], units[BLOCK];
        if (given.type == NS_F32) {
            for (int64_t i = 0; i < count; i++)
                weights[i] = ns_load_float(given.data, NS_F32, first + i);
        } else {
            for (int64_t i = 0; i < count; i++)
                weights[i] = ns_load_float(given.data, given.type, first + i);
        }
        for (int64_t i = 0; i < count; i++) units[i] = ns_draw_unit(stream, first + i);
        for (int64_t i = 0; i < count; i++) arrivals[i] = ns_arrival_for(units[i], weights[i]);
        for (int64_t i = 0; i < count; i++) {
            int64_t time = ns_integer_of_key(arrivals[i]);
            times = ns_join(times, (ns_bounds){time, time == INT64_MAX ? INT64_MIN : time});
            positive += time != INT64_MAX;
            invalid += !ns_is_weight(weights[i]);
        }
    }
    job->times[part] = times;
    job->positive[part] = positive;
    job->invalid[part] = invalid;
}

ns_status ns_cpu_weighted_sample(ns_context *context, ns_matrix weights, int64_t k, uint64_t seed,
                                 ns_result *idx) {
    race_job job = {.weights = weights, .stream = ns_stream(seed, 0)};
    NS_SCRATCH(context, job.arrivals, weights.rows);
    ns_for(context, weights.rows, run_race, &job);
    ns_bounds times = ns_no_bounds();
    for (int part = 0; part < ns_parts(context, weights.rows); part++) {
        times = ns_join(times, job.times[part]);
        if (!job.invalid[part]) continue;
        int64_t i = 0;
        while (ns_is_weight(ns_load_float(weights.data, weights.type, i))) i++;
        return ns_fail_weight(context, "weights", i, ns_load_float(weights.data, weights.type, i));
    }
    k = ns_min(k, ns_prefix_sum_serial(job.positive, NS_MAX_PARTS));
    int64_t *out;
    NS_RESULT(context, out, idx, k);
    if (k == 0) return NS_OK;
    return ns_list_smallest(context, job.arrivals, weights.rows, ns_key_of_integer(times.low),
                            ns_key_of_integer(times.high), k, out);
}

/* Sums in the order that NS_SUM_RUN describes. `run` is a power of NS_SUM_RUN, and at least count /
 * NS_SUM_RUN. */
static double sum_in_runs(const double *values, int64_t count, int64_t run) {
    double sum = 0;
    for (int64_t i = 0; i < count; i += run) {
        sum += run == 1 ? values[i]
                        : sum_in_runs(values + i, ns_min(run, count - i), run / NS_SUM_RUN);
    }
    return sum;
}

typedef struct {
    const int64_t *counts;
    bool by_size, proportional;
    double *terms, total, *weights;
} weights_job;

NS_TASK(find_terms, weights_job) {
    for (int64_t i = begin; i < end; i++) {
        job->terms[i] = job->by_size ? ns_size_term(job->counts[i]) : ns_class_term(job->counts[i]);
    }
}

NS_TASK(add_terms, weights_job) {
    for (int64_t i = begin; i < end; i++) {
        job->weights[i] =
            ns_add_term(job->weights[i], job->terms[i], job->total, job->proportional);
    }
}

ns_status ns_cpu_node_weights(ns_context *context, int64_t nodes, ns_ints sizes,
                              ns_ints class_counts, bool proportional, ns_result *weights) {
    weights_job job = {.proportional = proportional};
    NS_RESULT(context, job.weights, weights, nodes);
    NS_SCRATCH(context, job.terms, nodes);
    for (int64_t i = 0; i < nodes; i++) job.weights[i] = 1;
    int64_t run = 1;
    while (run * NS_SUM_RUN < nodes) run *= NS_SUM_RUN;
    for (int term = 0; term < 2; term++) {
        job.by_size = term == 0;
        job.counts = job.by_size ? sizes.data : class_counts.data;
        if (!job.counts) continue;
        ns_for(context, nodes, find_terms, &job);
        job.total = sum_in_runs(job.terms, nodes, run);
        ns_for(context, nodes, add_terms, &job);
    }
    return NS_OK;
}
