// A uniform subset of the edges of each of some nodes.
#include "common/edge_quota.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/gather.cuh"
#include "cuda/primitives/uniform_subset.cuh"

namespace NS_NAMESPACE {

void edge_subsets(Device &device, ns_ints given_rowptr, int64_t edges, ns_ints given_starts,
                  ns_edge_quota quota, uint64_t seed, ns_result *result) {
    Ints rowptr = device.input(given_rowptr), starts = device.input(given_starts);
    Report report(device);
    Fault stray = report.index_fault(starts, given_starts.name, rowptr.size - 1);
    Fault malformed = report.fault([&](int64_t i) {
        return fail_segment(device, rowptr, given_rowptr.name, read_one(device, starts, i), edges);
    });
    Total range = report.total(), drawn = report.total(), step_count = report.total();
    Span<int64_t> bounds = device.scratch<int64_t>(starts.size + 1);
    Span<int64_t> pointers = device.scratch<int64_t>(starts.size + 1);
    auto degree_of = [=] NS_DEVICE(int64_t i) -> int64_t {
        if (!stray.unless(ns_within(starts[i], rowptr.size - 1), i)) return 0;
        return checked_size(rowptr, starts[i], edges, malformed, i);
    };
    auto count_of = [=] NS_DEVICE(int64_t i) {
        return ns_edges_to_draw(quota, bounds[i + 1] - bounds[i]);
    };
    fill_pointers(device, bounds, degree_of, range);
    fill_pointers(device, pointers, count_of, drawn);
    Subsets subsets{bounds, pointers, {}, seed};
    Ints steps = plan_steps(device, subsets, step_count);
    report.wait();

    Span<int64_t> idx = device.result<int64_t>(result, report[drawn]);
    draw_subsets(device, subsets, steps, {report[range], report[step_count], idx.size},
                 [=] NS_DEVICE(int64_t slot, int64_t i, int64_t nth, int64_t) {
                     idx[slot] = rowptr[starts[i]] + nth;
                 });
}

} // namespace NS_NAMESPACE
