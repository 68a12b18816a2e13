// A uniform sample of each segment.
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"
#include "cuda/primitives/rank_bitmap.cuh"
#include "cuda/primitives/uniform_subset.cuh"

namespace NS_NAMESPACE {

void sparse_sample(Device &device, ns_ints given_index, ns_ints ids, ns_quota quota, ns_mask mask,
                   uint64_t seed, ns_result *idx, ns_result *result_pointers) {
    Report report(device);
    Index index = checked_index(report, given_index, ids.data ? ids.count : int64_t{NS_INFER});
    int64_t count = given_index.count;
    Span<int64_t> pointers = device.result<int64_t>(result_pointers, index.groups + 1);
    Groups all = fill_groups(device, scratch_groups(device, index.groups, count), index);
    Groups eligible = all;
    if (mask.flags || mask.members.data) {
        Span<const uint8_t> flags = device.input(mask.flags, count);
        Set members = mask.flags ? Set{}
                                 : set_of_distinct(report, device.input(mask.members),
                                                   mask.members.name, count);
        eligible.pointers = device.scratch<int64_t>(index.groups + 1);
        fill_groups(device, eligible, [=] NS_DEVICE(int64_t i) {
            return (flags.exists() ? flags[i] != 0 : members.has(i)) ? index(i) : index.groups;
        });
    }
    fill_pointers(device, pointers, [=] NS_DEVICE(int64_t s) {
        return ns_min(ns_sample_count(all.pointers[s + 1] - all.pointers[s], quota),
                      eligible.pointers[s + 1] - eligible.pointers[s]);
    });
    Subsets subsets{eligible.pointers, pointers, device.input(ids), seed};
    Ints steps = plan_steps(device, subsets);
    Span<uint64_t> drawn = report.watch(last_of(pointers)),
                   step_count = report.watch(last_of(steps));
    report.wait();

    Span<int64_t> out = device.result<int64_t>(idx, report[drawn]);
    draw_subsets(device, subsets, count, steps, report[step_count], out);
    device.for_each(out.size, [=] NS_DEVICE(int64_t i) { out[i] = eligible.order[out[i]]; });
}

void sample_counts(Device &device, ns_ints given, ns_quota quota, ns_result *result) {
    Ints sizes = device.input(given);
    Span<int64_t> counts = device.result<int64_t>(result, sizes.size);
    device.for_each(sizes.size,
                    [=] NS_DEVICE(int64_t i) { counts[i] = ns_sample_count(sizes[i], quota); });
}

} // namespace NS_NAMESPACE
