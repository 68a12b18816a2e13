// Samples without replacement, and arrays of random values.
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

void random_subset(Device &device, int64_t n, int64_t k, uint64_t seed, ns_result *idx) {
    Span<int64_t> out = device.result<int64_t>(idx, k);
    int64_t steps = ns_plan_subset(seed, 0, n, k).steps;
    Ints plan = device.upload(std::vector<int64_t>{0, n, 0, k, 0, steps});
    draw_subsets(device, {plan.sub(0, 2), plan.sub(2, 2), {}, seed}, n, plan.sub(4, 2), steps, out);
}

void random_bits(Device &device, int64_t count, uint64_t seed, ns_result *result) {
    Span<uint64_t> bits = device.result<uint64_t>(result, count);
    device.for_each(count, [=] NS_DEVICE(int64_t i) { bits[i] = ns_stream(seed, i); });
}

void random_normal(Device &device, int64_t count, ns_type type, double sigma, double limit,
                   uint64_t seed, ns_result *result) {
    Numbers<char> noise = result_matrix(device, result, type, count, 1);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        ns_store_real(noise.through(i), type, i, sigma * ns_draw_normal(ns_stream(seed, i), limit));
    });
}

} // namespace NS_NAMESPACE
