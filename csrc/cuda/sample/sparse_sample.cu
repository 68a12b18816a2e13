// A uniform sample of each segment.
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"
#include "cuda/primitives/rank_bitmap.cuh"
#include "cuda/primitives/uniform_subset.cuh"

namespace NS_NAMESPACE {
namespace {

// Elements that the mask leaves out go to a group past the last, so they are sorted to the end.
Groups eligible_members(Report &report, Index index, ns_mask mask) {
    Device &device = report.device;
    int64_t count = index.values.size;
    Span<const uint8_t> flags = device.input(mask.flags, count);
    Set members =
        mask.flags ? Set{}
                   : set_of_distinct(report, device.input(mask.members), mask.members.name, count);
    Span<int64_t> groups = device.scratch<int64_t>(count);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        groups[i] = (flags.exists() ? flags[i] != 0 : members.has(i)) ? index(i) : index.groups;
    });
    Groups eligible = sort_into_groups(device, {groups, index.groups + 1});
    device.release(groups);
    return {eligible.pointers.sub(0, index.groups + 1), eligible.sorted};
}

Ints group_sizes(Device &device, Index index) {
    Span<uint64_t> sizes = device.zeros<uint64_t>(index.groups);
    device.accumulate<Join::kSum>(
        index.values.size, sizes,
        [=] NS_DEVICE(const Totals<Join::kSum> &totals, int64_t i) { totals.join(index(i), 1); });
    return sizes.as<const int64_t>();
}

} // namespace

void sparse_sample(Device &device, ns_ints given_index, ns_ints ids, ns_quota quota, ns_mask mask,
                   uint64_t seed, ns_result *idx, ns_result *result_pointers) {
    Report report(device);
    Index index = checked_index(report, given_index, ids.data ? ids.count : int64_t{NS_INFER});
    Span<int64_t> pointers = device.result<int64_t>(result_pointers, index.groups + 1);
    bool is_masked = mask.flags || mask.members.data;
    Groups eligible =
        is_masked ? eligible_members(report, index, mask) : sort_into_groups(device, index);
    Ints sizes = is_masked ? group_sizes(device, index) : Ints{};
    Total drawn = report.total(), step_count = report.total();
    auto count_of = [=] NS_DEVICE(int64_t s) {
        int64_t available = eligible.pointers[s + 1] - eligible.pointers[s];
        return ns_min(ns_sample_count(is_masked ? sizes[s] : available, quota), available);
    };
    fill_pointers(device, pointers, count_of, drawn);
    Subsets subsets{eligible.pointers, pointers, device.input(ids), seed};
    Ints steps = plan_steps(device, subsets, step_count);
    report.wait();

    Span<int64_t> out = device.result<int64_t>(idx, report[drawn]);
    draw_subsets(device, subsets, steps, {given_index.count, report[step_count], out.size},
                 [=] NS_DEVICE(int64_t slot, int64_t, int64_t, int64_t at) {
                     out[slot] = eligible.member(at);
                 });
}

void sample_counts(Device &device, ns_ints given, ns_quota quota, ns_result *result) {
    Ints sizes = device.input(given);
    Span<int64_t> counts = device.result<int64_t>(result, sizes.size);
    device.for_each(sizes.size,
                    [=] NS_DEVICE(int64_t i) { counts[i] = ns_sample_count(sizes[i], quota); });
}

} // namespace NS_NAMESPACE
