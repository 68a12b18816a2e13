// Samples by weight, and the weights of a level's nodes.
#include "common/sample.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"

namespace NS_NAMESPACE {
namespace {

NS_DEVICE void bound_one_segment(Span<int64_t> bounds, int64_t size) {
    bounds[0] = 0;
    bounds[1] = size;
}

struct TermSum {
    using Value = double;
    Span<double> terms, total;

    NS_DEVICE Value load(int64_t at, int64_t) const { return terms[at]; }
    NS_DEVICE Value join(Value a, Value b) const { return a + b; }
    NS_DEVICE void store(int64_t, int64_t, Value sum, int64_t) const { total[0] = sum; }

    NS_DEVICE double add_to(double weight, int64_t i, bool proportional) const {
        return terms.exists() ? ns_add_term(weight, terms[i], total[0], proportional) : weight;
    }
};

// The terms of one kind, and their sum. Absent where the counts are.
TermSum sum_terms(Device &device, Ints counts, bool by_size) {
    if (!counts.exists()) return {};
    TermSum sum{device.scratch<double>(counts.size), device.scratch<double>(1)};
    Span<int64_t> bounds = device.scratch<int64_t>(2);
    device.for_each(counts.size, [=] NS_DEVICE(int64_t i) {
        sum.terms[i] = by_size ? ns_size_term(counts[i]) : ns_class_term(counts[i]);
        if (i == 0) bound_one_segment(bounds, counts.size);
    });
    reduce_groups(device, bounds, counts.size, 1, sum);
    return sum;
}

} // namespace

void weighted_sample(Device &device, ns_matrix given, int64_t k, uint64_t seed, ns_result *idx) {
    if (given.rows == 0) return;
    Matrix weights = input_matrix(device, given);
    Report report(device);
    Fault invalid = report.fault([&](int64_t i) {
        return ns_fail_weight(device.context, "weights", i, read_float(device, weights, i));
    });
    Span<uint64_t> arrivals = device.scratch<uint64_t>(weights.rows);
    Span<int64_t> bounds = device.scratch<int64_t>(2);
    uint64_t stream = ns_stream(seed, 0);
    device.for_each(weights.rows, [=] NS_DEVICE(int64_t i) {
        double weight = weights.as_float(i);
        invalid.unless(ns_is_weight(weight), i);
        arrivals[i] = ns_arrival(stream, i, weight);
        if (i == 0) bound_one_segment(bounds, weights.rows);
    });
    Span<Cut> cut = device.cut_smallest(bounds, arrivals, k);
    Total drawn = report.total();
    auto is_drawn = [=] NS_DEVICE(int64_t i) {
        return arrivals[i] != NS_NEVER && cut[0].admits(arrivals[i], i);
    };
    Set winners = set_where(device, weights.rows, is_drawn, drawn);
    report.wait();
    list_members(device, winners, device.result<int64_t>(idx, report[drawn]));
}

void node_weights(Device &device, int64_t nodes, ns_ints sizes, ns_ints class_counts,
                  bool proportional, ns_result *result) {
    Span<double> weights = device.result<double>(result, nodes);
    if (nodes == 0) return;
    TermSum by_size = sum_terms(device, device.input(sizes), true);
    TermSum by_class = sum_terms(device, device.input(class_counts), false);
    device.for_each(nodes, [=] NS_DEVICE(int64_t i) {
        weights[i] = by_class.add_to(by_size.add_to(1, i, proportional), i, proportional);
    });
}

} // namespace NS_NAMESPACE
