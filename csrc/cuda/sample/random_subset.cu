// A uniform subset of a range.
#include "cuda/kernels.cuh"
#include "cuda/primitives/uniform_subset.cuh"

namespace NS_NAMESPACE {

void random_subset(Device &device, int64_t n, int64_t k, uint64_t seed, ns_result *idx) {
    Span<int64_t> out = device.result<int64_t>(idx, k);
    int64_t steps = ns_plan_subset(seed, 0, n, k).steps;
    // Written by a launch, as a copy from the host could not be captured in a CUDA graph.
    Span<int64_t> plan = device.scratch<int64_t>(6);
    device.for_each(3, [=] NS_DEVICE(int64_t i) {
        plan[2 * i] = 0;
        plan[2 * i + 1] = i == 0 ? n : i == 1 ? k : steps;
    });
    draw_subsets(
        device, {plan.sub(0, 2), plan.sub(2, 2), {}, seed}, plan.sub(4, 2), {n, steps, k},
        [=] NS_DEVICE(int64_t slot, int64_t, int64_t, int64_t element) { out[slot] = element; });
}

} // namespace NS_NAMESPACE
