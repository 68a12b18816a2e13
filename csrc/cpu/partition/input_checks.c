#include "cpu/partition/input_checks.h"

#include "cpu/primitives/scan.h"

typedef struct {
    ns_weight_range range; /* Of the magnitudes. `largest` is not finite if some value is not. */
    bool has_negative;
} findings;

typedef struct {
    ns_matrix values;
    findings found[NS_MAX_PARTS];
} range_job;

/* Magnitudes sort as their bits do, with NaN last, and comparisons of integers vectorise. */
NS_INLINE findings inspect(const void *values, ns_type type, int64_t begin, int64_t end) {
    int64_t least = (int64_t)ns_bits_of(INFINITY), largest = 0, negatives = 0;
    for (int64_t i = begin; i < end; i++) {
        double value = ns_load_float(values, type, i);
        int64_t bits = (int64_t)(ns_bits_of(value) & ~NS_SIGN_BIT);
        least = ns_min(least, bits ? bits : INT64_MAX);
        largest = ns_max(largest, bits);
        negatives += value < 0;
    }
    return (findings){{ns_double_of((uint64_t)least), ns_double_of((uint64_t)largest)},
                      negatives > 0};
}

NS_TASK(inspect_values, range_job) {
    ns_matrix values = job->values;
    job->found[part] = values.type == NS_F32 ? inspect(values.data, NS_F32, begin, end)
                                             : inspect(values.data, values.type, begin, end);
}

static findings inspect_all(ns_context *context, ns_matrix values) {
    range_job job = {.values = values};
    int parts = ns_parts(context, values.rows * values.columns);
    ns_split(context, parts, values.rows * values.columns, inspect_values, &job);
    findings all = job.found[0];
    for (int part = 1; part < parts; part++) {
        findings own = job.found[part];
        all.range.least = fmin(all.range.least, own.range.least);
        if (ns_bits_of(own.range.largest) > ns_bits_of(all.range.largest))
            all.range.largest = own.range.largest;
        all.has_negative |= own.has_negative;
    }
    return all;
}

static ns_status find_range(ns_context *context, ns_matrix weights, const char *name,
                            ns_weight_range *range) {
    findings found = weights.data ? inspect_all(context, weights) : (findings){{1, 1}, false};
    *range = found.range;
    if (ns_is_finite(found.range.largest) && !found.has_negative) return NS_OK;
    int64_t i = 0;
    while (ns_is_weight(ns_weight_at(weights, i))) i++;
    return ns_fail_weight(context, name, i, ns_weight_at(weights, i));
}

static ns_status fail_feature(ns_context *context, ns_matrix x) {
    int64_t i = 0;
    while (ns_is_finite(ns_load_float(x.data, x.type, i))) i++;
    return ns_fail_point(context, "x", i / x.columns, ns_load_float(x.data, x.type, i));
}

static ns_status check_probabilities(ns_context *context, ns_matrix x, int64_t classes) {
    for (int64_t row = 0; classes && row < x.rows; row++) {
        for (int64_t end = (row + 1) * x.columns, i = end - classes; i < end; i++) {
            double value = ns_load_float(x.data, x.type, i);
            if (!ns_is_probability(value)) return ns_fail_probability(context, i, x.columns, value);
        }
    }
    return NS_OK;
}

ns_status ns_check_partition(ns_context *context, ns_partition_inputs in, ns_energy *energy) {
    double feature = inspect_all(context, in.x).range.largest;
    if (!ns_is_finite(feature)) return fail_feature(context, in.x);
    NS_TRY(check_probabilities(context, in.x, in.kl.classes));
    ns_weight_range node_weight, edge_weight;
    NS_TRY(find_range(context, in.node_weight, "node_weight", &node_weight));
    NS_TRY(find_range(context, in.edge_weight, "edge_weight", &edge_weight));
    NS_TRY(ns_check_indices(context, in.edges.source, in.x.rows, NULL));
    NS_TRY(ns_check_indices(context, in.edges.target, in.x.rows, NULL));
    return ns_make_energy(context, in, feature, node_weight, edge_weight, energy);
}
