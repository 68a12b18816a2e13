// A uniform subset of a range.
#include "cuda/kernels.cuh"
#include "cuda/primitives/uniform_subset.cuh"

namespace NS_NAMESPACE {

void random_subset(Device &device, int64_t n, int64_t k, uint64_t seed, ns_result *idx) {
    Span<int64_t> out = device.result<int64_t>(idx, k);
    int64_t steps = ns_plan_subset(seed, 0, n, k).steps;
    Ints plan = device.upload(std::vector<int64_t>{0, n, 0, k, 0, steps});
    draw_subsets(device, {plan.sub(0, 2), plan.sub(2, 2), {}, seed}, n, plan.sub(4, 2), steps, out);
}

} // namespace NS_NAMESPACE
