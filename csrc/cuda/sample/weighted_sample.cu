// Samples by weight, and the weights of a level's nodes.
#include "common/sample.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"

namespace NS_NAMESPACE {
namespace {

struct TermSum {
    using Value = double;
    Span<double> terms, total;

    NS_DEVICE Value load(int64_t at, int64_t) const { return terms[at]; }
    NS_DEVICE Value join(Value a, Value b) const { return a + b; }
    NS_DEVICE void store(int64_t, int64_t, Value sum, int64_t) const { total[0] = sum; }
};

void add_term(Device &device, Ints counts, bool by_size, bool proportional, Span<double> weights) {
    if (!counts.exists()) return;
    TermSum sum{device.scratch<double>(counts.size), device.scratch<double>(1)};
    device.for_each(counts.size, [=] NS_DEVICE(int64_t i) {
        sum.terms[i] = by_size ? ns_size_term(counts[i]) : ns_class_term(counts[i]);
    });
    reduce_groups(device, device.upload(std::vector<int64_t>{0, counts.size}), counts.size, 1, sum);
    device.for_each(counts.size, [=] NS_DEVICE(int64_t i) {
        weights[i] = ns_add_term(weights[i], sum.terms[i], sum.total[0], proportional);
    });
}

} // namespace

void weighted_sample(Device &device, ns_matrix given, int64_t k, uint64_t seed, ns_result *idx) {
    Matrix weights = input_matrix(device, given);
    Report report(device);
    Fault invalid = report.fault([&](int64_t i) {
        return ns_fail_weight(device.context, "weights", i, read_real(device, weights, i));
    });
    Span<uint64_t> arrivals = device.scratch<uint64_t>(weights.rows), positive = report.slots(1);
    Span<int64_t> order = device.scratch<int64_t>(weights.rows), no_values;
    uint64_t stream = ns_stream(seed, 0);
    device.for_each(weights.rows, [=] NS_DEVICE(int64_t i) {
        invalid.unless(ns_is_weight(weights.real(i)), i);
        arrivals[i] = ns_arrival(stream, i, weights.real(i));
        order[i] = i;
    });
    device.sort(arrivals, order, 0, 64);
    device.for_each(1, [=] NS_DEVICE(int64_t) {
        positive[0] = static_cast<uint64_t>(
            count_leading(arrivals.size, [&](int64_t i) { return arrivals[i] != NS_NEVER; }));
    });
    report.wait();

    Span<uint64_t> out = device.result<uint64_t>(idx, ns_min(k, report[positive]));
    Span<uint64_t> winners = order.as<uint64_t>().sub(0, out.size);
    device.sort(winners, no_values, 0, ns_bit_width(static_cast<uint64_t>(weights.rows)));
    device.for_each(out.size, [=] NS_DEVICE(int64_t i) { out[i] = winners[i]; });
}

void node_weights(Device &device, int64_t nodes, ns_ints sizes, ns_ints class_counts,
                  bool proportional, ns_result *result) {
    Span<double> weights = device.result<double>(result, nodes);
    device.for_each(nodes, [=] NS_DEVICE(int64_t i) { weights[i] = 1; });
    add_term(device, device.input(sizes), true, proportional, weights);
    add_term(device, device.input(class_counts), false, proportional, weights);
}

} // namespace NS_NAMESPACE
